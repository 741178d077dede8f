"""Package dst_nb from settings.ini, the one source of its metadata."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]
extras = {
    extra: settings[f"{extra}_requirements"].split() for extra in ("lab", "cluster", "onnx", "llm", "dev")
}


class BuildWithNotebooks(build_py):
    """Adds the files that `dst-nb notebooks` hands out."""

    def run(self) -> None:
        super().run()
        for pattern in ["settings.ini", *settings["shipped"].split()]:
            for source in Path().glob(pattern):
                target = Path(self.build_lib, "dst_nb", "_shipped", source)
                target.parent.mkdir(parents=True, exist_ok=True)
                self.copy_file(str(source), str(target))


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
    package_data={
        "dst_nb": [
            "py.typed",
            "starter/*.*",
            "starter/services/*.toml",
            "starter/written/*.txt",
            "data/samples/*.txt",
            "synthesis/wordings/*.toml",
        ]
    },
    install_requires=settings["requirements"].split(),
    extras_require=extras | {"dev": [package for packages in extras.values() for package in packages]},
    cmdclass={"build_py": BuildWithNotebooks},
    entry_points={"console_scripts": settings["console_scripts"].split()},
)
