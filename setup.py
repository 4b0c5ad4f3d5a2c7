"""Hands the metadata in settings.ini to setuptools."""

from configparser import ConfigParser

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]

setup(
    version=settings["version"],
    description=settings["description"],
    install_requires=settings["requirements"].split(),
    extras_require={
        extra: settings[f"{extra}_requirements"].split() for extra in ("synthesis", "study", "dev")
    },
    # The study notebooks and their sample ship in the wheel, so that `crid-afri study` needs no checkout.
    packages=[*find_packages(include=["crid_afri", "crid_afri.*"]), "crid_afri_study", "crid_afri_sample"],
    package_dir={"crid_afri_study": "nbs/study", "crid_afri_sample": "data/sample"},
    package_data={
        "": ["*.json", "*.html", "*.jinja", "*.txt", "*.csv"],
        "crid_afri_study": ["*.ipynb"],
        "crid_afri_sample": ["*.md", "clips/*"],
    },
)
