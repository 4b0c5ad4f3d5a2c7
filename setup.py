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
    # The study notebooks ship in the wheel, so that `crid-afri study` runs outside a checkout.
    packages=[*find_packages(include=["crid_afri*"]), "crid_afri_study"],
    package_dir={"crid_afri_study": "nbs/study"},
    package_data={"crid_afri_study": ["*.ipynb"], "": ["*.json", "*.html", "*.jinja"]},
)
