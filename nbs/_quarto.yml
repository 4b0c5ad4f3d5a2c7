project:
  type: website
  output-dir: _docs

execute:
  enabled: false

format:
  html:
    theme: cosmo
    toc: true
    # The browser draws MathML itself, so the equations need no script from another host.
    html-math-method: mathml
    grid:
      sidebar-width: 280px
      body-width: 1060px

website:
  title: crid_afri
  sidebar:
    style: docked
    search: true
    collapse-level: 1
    contents:
      - index.ipynb
      - section: Groundwork
        contents: core/*.ipynb
      - section: Intents
        contents: intent/*.ipynb
      - section: Names
        contents: names/*.ipynb
      - section: Speech
        contents: asr/*.ipynb
      - section: The study
        contents: study/*.ipynb
      - section: Pipeline and study tools
        contents: "/*.ipynb"
      - section: Commands
        contents: cli/*.ipynb
