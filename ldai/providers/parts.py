"""Writes content parts in the form that each API takes. A part in any API's form is understood; others pass as is."""

from collections.abc import Callable
from typing import NamedTuple

from ldai.core.messages import Content
from ldai.core.values import Json, JsonObject

_TEXTS = ("text", "input_text", "output_text")


class Media(NamedTuple):
    """An image or a file. `url` may be a data URL."""

    is_image: bool
    url: str
    detail: str | None = None
    filename: str = "document.pdf"


def media_of(part: JsonObject) -> Media | None:
    kind, source = part.get("type"), part.get("source")
    if kind in ("image", "document") and isinstance(source, dict):
        inline = source.get("type") == "base64"
        url = f"data:{source.get('media_type')};base64,{source.get('data')}" if inline else source.get("url")
        found = Media(kind == "image", url or "")
    elif kind in ("image_url", "input_image"):
        image = part["image_url"] if isinstance(part.get("image_url"), dict) else part
        found = Media(True, image.get("url") or image.get("image_url") or "", image.get("detail"))
    elif kind in ("file", "input_file"):
        file = part["file"] if isinstance(part.get("file"), dict) else part
        url = file.get("file_data") or file.get("file_url") or ""
        found = Media(False, url, filename=file.get("filename") or "document.pdf")
    else:
        return None
    return found if found.url and isinstance(found.url, str) else None


def _convert(content: Content, own: tuple[str, ...], text_type: str, write: Callable[[Media], Json]) -> Json:
    if isinstance(content, str):
        return content
    parts: list[Json] = []
    for part in content:
        if (kind := part.get("type")) in _TEXTS and kind != text_type:
            parts.append({"type": text_type, "text": part.get("text")})
        else:
            parts.append(write(media) if kind not in own and (media := media_of(part)) else part)
    return parts


def for_chat(content: Content) -> Json:
    return _convert(content, ("image_url", "file"), "text", _chat_media)


def for_responses(content: Content, role: str = "user") -> Json:
    text_type = "output_text" if role == "assistant" else "input_text"
    return _convert(content, ("input_image", "input_file"), text_type, _responses_media)


def for_anthropic(content: Content) -> Json:
    return _convert(content, ("image", "document"), "text", _anthropic_media)


def _chat_media(media: Media) -> Json:
    if media.is_image:
        return {
            "type": "image_url",
            "image_url": {"url": media.url, **({"detail": media.detail} if media.detail else {})},
        }
    return {"type": "file", "file": {"filename": media.filename, "file_data": media.url}}


def _responses_media(media: Media) -> Json:
    if media.is_image:
        return {"type": "input_image", "image_url": media.url, "detail": media.detail or "auto"}
    if media.url.startswith("data:"):
        return {"type": "input_file", "filename": media.filename, "file_data": media.url}
    return {"type": "input_file", "file_url": media.url}


def _anthropic_media(media: Media) -> Json:
    source = {"type": "url", "url": media.url}
    if media.url.startswith("data:"):
        head, _, data = media.url.partition(",")
        source = {"type": "base64", "media_type": head[5:].partition(";")[0], "data": data}
    return {"type": "image" if media.is_image else "document", "source": source}


def simplest(content: Json) -> Json:
    """Recorded content with every text part of one type, and as a string where that loses nothing."""
    if not isinstance(content, list):
        return content
    parts = [
        {"type": "text", "text": part.get("text")}
        if isinstance(part, dict) and part.get("type") in _TEXTS[1:]
        else part
        for part in content
    ]
    if len(parts) == 1 and isinstance(parts[0], dict) and parts[0].keys() == {"type", "text"}:
        return parts[0]["text"]
    return parts or ""
