"""Clients for the DeepL, Google, Azure and LibreTranslate APIs, with their limits and language codes."""

from collections.abc import Sequence

import httpx

from adequa.services.engines.language_codes import LanguageCodes
from adequa.services.engines.settings import Settings


class _HostedEngine:
    CODES: LanguageCodes

    def __init__(self, settings: Settings) -> None:
        self.resolve_languages = self.CODES.with_target_codes(settings.get_target_codes()).resolve


def _build_plain_text_request(texts: Sequence[str], source: str, target: str) -> dict[str, object]:
    """Return the request body for Google or LibreTranslate. Without `format`, Google parses HTML."""
    return {"q": list(texts), "source": source, "target": target, "format": "text"}


class DeepL(_HostedEngine):
    CODES = LanguageCodes(
        {"fa-AF": "prs", "fil": "tl", "kok": "gom", "ku": "kmr", "no": "nb"},
        {"en": "en-US", "pt": "pt-BR"}
        | {tag: tag for tag in ("de-CH", "en-GB", "es-419", "fr-CA", "pt-PT", "zh-Hans", "zh-Hant")},
    )
    max_texts, max_bytes = 50, 120_000

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        key = settings.key("DEEPL_AUTH_KEY")
        url = "https://api-free.deepl.com" if key.endswith(":fx") else "https://api.deepl.com"
        self.service = settings.service(url, key, {"Authorization": f"DeepL-Auth-Key {key}"})

    def translate(self, texts: Sequence[str], source: str, target: str) -> list[str]:
        source_code, target_code, _ = self.resolve_languages(source, target)
        body = {"text": list(texts), "source_lang": source_code.upper(), "target_lang": target_code.upper()}
        response = self.service.call("POST", "v2/translate", repeatable=True, json=body)
        return [translation["text"] for translation in response["translations"]]


class Google(_HostedEngine):
    CODES = LanguageCodes(
        {"nb": "no", "zh-Hans": "zh-CN", "zh-Hant": "zh-TW"}
        | {tag: tag for tag in ("fr-CA", "mni-Mtei", "ms-Arab", "pa-Arab", "pt-PT")}
    )
    max_texts, max_bytes = 128, 90_000

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        key = settings.key("GOOGLE_TRANSLATE_API_KEY")
        url = "https://translation.googleapis.com"
        self.service = settings.service(url, key, {"X-Goog-Api-Key": key}, self._is_throttled)

    @staticmethod
    def _is_throttled(response: httpx.Response) -> bool:
        # The daily quota is a 403 too, and waiting a minute does not help with that.
        return response.status_code == 429 or (
            response.status_code == 403 and "Rate Limit Exceeded" in response.text
        )

    def translate(self, texts: Sequence[str], source: str, target: str) -> list[str]:
        body = _build_plain_text_request(texts, *self.resolve_languages(source, target)[:2])
        response = self.service.call("POST", "language/translate/v2", repeatable=True, json=body)
        return [translation["translatedText"] for translation in response["data"]["translations"]]


class Azure(_HostedEngine):
    CODES = LanguageCodes(
        {"ckb": "ku", "fa-AF": "prs", "hmn": "mww", "kok": "gom", "ku": "kmr", "lg": "lug", "no": "nb"}
        | {"ny": "nya", "pt-PT": "pt-pt", "rn": "run"}
        | {tag: tag for tag in ("fr-CA", "iu-Latn", "mn-Cyrl", "mn-Mong", "sr-Cyrl", "sr-Latn")}
        | {tag: tag for tag in ("zh-Hans", "zh-Hant")}
    )
    # The limit is 50,000 characters, and no character is less than a byte.
    max_texts, max_bytes = 1000, 50_000
    # Four concurrent batches fit the free tier's 33,300 characters a minute.
    batch_bytes = 8_000

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        key, region = settings.key("AZURE_TRANSLATOR_KEY"), settings.text("region", "")
        headers = {"Ocp-Apim-Subscription-Key": key} | (
            {"Ocp-Apim-Subscription-Region": region} if region else {}
        )
        self.service = settings.service("https://api.cognitive.microsofttranslator.com", key, headers)
        self.version = settings.text("api_version", "3.0")

    def translate(self, texts: Sequence[str], source: str, target: str) -> list[str]:
        source, target, _ = self.resolve_languages(source, target)
        query = {"api-version": self.version}
        if self.version == "3.0":
            query |= {"from": source, "to": target}
            body: object = [{"Text": text} for text in texts]
        else:
            body = {
                "inputs": [
                    {"text": text_value, "language": source, "targets": [{"language": target}]}
                    for text_value in texts
                ]
            }
        response = self.service.call("POST", "translate", repeatable=True, params=query, json=body)
        return [
            entry["translations"][0]["text"]
            for entry in (response if self.version == "3.0" else response["value"])
        ]


class LibreTranslate(_HostedEngine):
    CODES = LanguageCodes(
        {"fil": "tl", "no": "nb", "pt-BR": "pb", "pt-PT": "pt", "zh-Hans": "zh", "zh-Hant": "zt"}
    )

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.key = settings.key("", required=False)
        self.service = settings.service(None, self.key)
        # The limits depend on the server's configuration.
        self.max_texts, self.max_bytes = settings.get_positive_integer("batch", 20), 100_000

    def translate(self, texts: Sequence[str], source: str, target: str) -> list[str]:
        body = _build_plain_text_request(texts, *self.resolve_languages(source, target)[:2])
        body |= {"api_key": self.key} if self.key else {}
        return [*self.service.call("POST", "translate", repeatable=True, json=body)["translatedText"]]
