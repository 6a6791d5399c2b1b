"""What to do when a server refuses a raster. We never sign a request or agree to pay."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

from rasterio.env import get_gdal_config

from rasterpca.io.locations import shown

SIGN = (
    "It needs a signature. On the Planetary Computer, sign the items shortly before the job: "
    "planetary_computer.sign(items)."
)
SIGN_AGAIN = "Check the address, and that its credentials have not expired."
LOG_IN = "It needs a login: put one in ~/.netrc, or a token in GDAL_HTTP_BEARER."
KEYS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
PAY = (
    f"Its bucket charges the reader. If you agree to pay, set AWS_REQUEST_PAYER=requester, with "
    f"your {KEYS}."
)
ANY_BUCKET = (
    f"Check the address and your {KEYS}. A public bucket needs AWS_NO_SIGN_REQUEST=YES, one "
    "outside Amazon AWS_S3_ENDPOINT, and one that charges the reader AWS_REQUEST_PAYER=requester."
)
CHARGING_BUCKETS = ("usgs-landsat", "sentinel-s2-l1c", "sentinel-s1-l1c", "naip-analytic")
BUCKET_ENDPOINTS = {"eodata": "eodata.dataspace.copernicus.eu"}
REFUSAL = re.compile(
    r"HTTP (response|error) code\D*40[1349]|Access ?Denied|Access Key Id|SignatureDoesNotMatch|"
    r"signature we calculated|specified (key|bucket) does not exist|options? not defined",
    re.IGNORECASE,
)


def is_refusal(cause: str) -> bool:
    """Whether GDAL's words say that trying again cannot help."""
    return bool(REFUSAL.search(cause))


def bucket_of(url: str) -> str | None:
    match = re.search(r"(?:s3://|/vsis3(?:_streaming)?/)([^/]+)", url, re.IGNORECASE)
    return match[1].lower() if match else None


def bucket_remedy(charges: bool, endpoint: str | None) -> str:
    """What is still to be set for such a bucket, or "" if nothing is."""
    if endpoint and endpoint not in (get_gdal_config("AWS_S3_ENDPOINT") or ""):
        return (
            f"Its bucket is not Amazon's. Set AWS_S3_ENDPOINT={endpoint} and "
            f"AWS_VIRTUAL_HOSTING=FALSE, with that provider's {KEYS}."
        )
    return PAY if charges and not get_gdal_config("AWS_REQUEST_PAYER") else ""


def remedy_for(url: str, cause: str) -> str:
    """What to do about a failed request, as far as its address and GDAL's message tell."""
    if bucket := bucket_of(url):
        return bucket_remedy(bucket in CHARGING_BUCKETS, BUCKET_ENDPOINTS.get(bucket)) or ANY_BUCKET
    if re.search(r"code\D*401", cause):
        return LOG_IN
    # Azure answers 409 or 404 to a request with no signature.
    is_azure = ".blob.core.windows.net/" in shown(url) and is_refusal(cause)
    is_unsigned = "?" not in url and (is_azure or re.search(r"code\D*409", cause))
    return SIGN if is_unsigned else SIGN_AGAIN


def host_of(address: str) -> str | None:
    """The server in an endpoint's address, if it is a plain name."""
    host = urlsplit(address if "//" in address else f"//{address}").netloc.rpartition("@")[2]
    return host if re.fullmatch(r"[\w.:-]+", host) else None
