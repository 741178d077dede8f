"""Package dst_nb from settings.ini, the one source of its metadata."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]
lab = settings["lab_requirements"].split()

setup(
    name=settings["lib_name"],
    version=settings["version"],
    description=settings["description"],
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    author=settings["author"],
    keywords=settings["keywords"].split(),
    license=settings["license"],
    python_requires=f">={settings['min_python']}",
    packages=find_packages(include=["dst_nb", "dst_nb.*"]),
    package_data={"dst_nb": ["py.typed"]},
    install_requires=settings["requirements"].split(),
    extras_require={"lab": lab, "dev": lab + settings["dev_requirements"].split()},
    entry_points={"console_scripts": settings["console_scripts"].split()},
)
