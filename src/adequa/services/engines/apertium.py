"""Translation engines for Apertium: its local command, and its web service APy."""

import shutil
import subprocess
from collections.abc import Collection, Sequence

from langcodes import Language

from adequa.errors import InputError
from adequa.services.engines.language_codes import ResolvedPair, is_covered_by
from adequa.services.engines.settings import Settings
from adequa.services.http import RejectedError, UnavailableError

INSTALL_INSTRUCTIONS = (
    "Install Apertium (apt install apertium apertium-eng-spa apertium-eng-cat apertium-spa-cat)"
)

# By language: a mode suffix, and the variety that the unsuffixed mode outputs if that suffix is installed.
_BASE_VARIETIES = {"en": ("US", "en-GB"), "pt": ("BR", "pt-PT")}
# Symbols that Apertium passes through unchanged: the asterisk operator, then the private use area.
_PLACEHOLDER_CODE_POINTS = (0x2217, *range(0xE000, 0xF900))


class Apertium:
    max_texts, max_bytes = 500, 200_000

    def __init__(self, settings: Settings) -> None:
        self.settings, self.command = settings, settings.text("command", "apertium")
        self._timeout = settings.get_timeout()
        self._pairs: list[tuple[str, ...]] = []
        if not shutil.which(self.command):
            raise InputError(
                f"The engine {settings.name!r} cannot find the command {self.command}. "
                f"{INSTALL_INSTRUCTIONS}."
            )

    def translate(self, texts: Sequence[str], source: str, target: str) -> list[str]:
        # Apertium moves words across a line break, but never across a blank line.
        lines = [[" ".join(line.replace("\0", "").split()) for line in text.split("\n")] for text in texts]
        nonempty_lines = [line for text_lines in lines for line in text_lines if line]
        mode = "-".join(self.resolve_languages(source, target)[:2])
        output = self._run_command(["-u", mode], "".join(f"{line}\n\n" for line in nonempty_lines))
        paragraphs = output.split("\n\n")[:-1]
        if len(paragraphs) != len(nonempty_lines):
            raise RejectedError(f"{self.settings.name} did not return one translation for each line.")
        translations = (" ".join(paragraph.split()) for paragraph in paragraphs)
        return ["\n".join(line and next(translations) for line in text_lines) for text_lines in lines]

    def resolve_languages(self, source: str, target: str) -> ResolvedPair:
        # No cached_property: in Python 3.11 its shared lock would let one hung engine block the others.
        self._pairs = self._pairs or [
            tuple(mode.split("-")) for mode in self._run_command(["-l"], "").split()
        ]
        languages = Language.get(source), Language.get(target)
        code_pairs = (
            tuple(language.to_alpha3() for language in languages),
            tuple(language.language or "" for language in languages),
        )
        for source_code, target_code in code_pairs:
            if (source_code, target_code) in self._pairs:
                return _select_variant(source_code, target_code, target, self._pairs)
        raise RejectedError(
            f"Apertium has no pair {'-'.join(code_pairs[0])} here. "
            "Install it, as in apt install apertium-eng-spa."
        )

    def _run_command(self, arguments: list[str], text: str) -> str:
        try:
            return subprocess.run(
                [self.command, *arguments],
                input=text,
                capture_output=True,
                check=True,
                encoding="utf-8",
                errors="replace",
                timeout=self._timeout,
            ).stdout
        except subprocess.TimeoutExpired as error:
            raise UnavailableError(
                f"{self.settings.name} did not finish within its timeout of {self._timeout:g} seconds."
            ) from error
        except (OSError, subprocess.SubprocessError) as error:
            raise UnavailableError(
                f"{self.settings.name} could not be run ({type(error).__name__})."
            ) from error


class Apy:
    """A client of APy, Apertium's web service."""

    # APy silently drops everything after the tenth chunk of a text; under load a chunk is 500 characters.
    max_texts, max_bytes = 1, 5_000

    def __init__(self, settings: Settings) -> None:
        self.service = settings.service(None)
        self._pairs: list[tuple[str, ...]] | None = None

    def resolve_languages(self, source: str, target: str) -> ResolvedPair:
        source_code, target_code = (Language.get(tag).to_alpha3() for tag in (source, target))
        installed = [] if "-" not in target else self._list_pairs()
        return _select_variant(source_code, target_code, target, installed)

    def translate(self, texts: Sequence[str], source: str, target: str) -> list[str]:
        (text,) = texts
        # APy removes its marks on unknown words by deleting asterisks, the text's own included.
        placeholder = next(
            character for character in map(chr, _PLACEHOLDER_CODE_POINTS) if character not in text
        )
        form = {
            "langpair": "|".join(self.resolve_languages(source, target)[:2]),
            "q": text.replace("*", placeholder),
            "markUnknown": "no",
            "format": "txt",
        }
        response = self.service.call("POST", "translate", repeatable=True, data=form)
        return [str.strip(response["responseData"]["translatedText"]).replace(placeholder, "*")]

    def _list_pairs(self) -> list[tuple[str, ...]]:
        if self._pairs is None:
            pairs = self.service.call("GET", "listPairs", repeatable=True)["responseData"]
            self._pairs = [(pair["sourceLanguage"], pair["targetLanguage"]) for pair in pairs]
        return self._pairs


def _select_variant(
    source_code: str, target_code: str, target: str, installed: Collection[tuple[str, ...]]
) -> ResolvedPair:
    """Return the `installed` pair for the variety of `target`, such as spa-eng_US, or else the plain pair."""
    language = Language.get(target)
    for suffix in (*(language.variants or ()), language.script, language.territory):
        if suffix and (source_code, f"{target_code}_{suffix}") in installed:
            return ResolvedPair(source_code, f"{target_code}_{suffix}")
    plain_tag = language.language or target
    variant, base_tag = _BASE_VARIETIES.get(plain_tag, ("", plain_tag))
    written_tag = base_tag if (source_code, f"{target_code}_{variant}") in installed else plain_tag
    return ResolvedPair(source_code, target_code, None if is_covered_by(target, written_tag) else plain_tag)
