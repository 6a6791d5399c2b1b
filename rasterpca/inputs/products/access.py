"""What a STAC item's storage and authentication fields say is needed to read its assets."""

from __future__ import annotations

from rasterpca.inputs.products.sensor import Json
from rasterpca.io.access import LOG_IN, SIGN, bucket_of, bucket_remedy, host_of
from rasterpca.io.gdal import inspect
from rasterpca.io.locations import is_url

LOGINS = {"http", "oauth2", "openIdConnect", "apiKey"}


def check_access(item: Json, asset: Json) -> None:
    """If the item says that an asset needs credentials, and it does not open, say which."""
    if is_url(asset["href"]) and (remedy := _stated_remedy(item["properties"] | asset)):
        inspect(asset["href"], lambda _: None, remedy)


def _stated_remedy(fields: Json) -> str:
    if bucket_of(fields["href"]):
        stores = _schemes(fields, "storage")
        flags = [fields.get("storage:requester_pays"), *(s.get("requester_pays") for s in stores)]
        others = (one.get("platform") for one in stores if one.get("type") == "custom-s3")
        endpoint = host_of(str(next(others, None) or ""))
        return bucket_remedy(any(str(flag).lower() == "true" for flag in flags), endpoint)
    kinds = {str(scheme.get("type")) for scheme in _schemes(fields, "auth")}
    if "?" in fields["href"] or not kinds:
        return ""
    return SIGN if "signedUrl" in kinds else LOG_IN if kinds & LOGINS else ""


def _schemes(fields: Json, extension: str) -> list[Json]:
    schemes = fields.get(f"{extension}:schemes") or {}
    return [schemes[key] for key in fields.get(f"{extension}:refs") or () if key in schemes]
