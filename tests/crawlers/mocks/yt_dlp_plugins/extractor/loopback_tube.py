"""Teaches yt-dlp a video site on loopback, whose pages are the facts that YouTube's extractor would find."""

from yt_dlp.extractor.common import InfoExtractor
from yt_dlp.utils import ExtractorError


class LoopbackTubeIE(InfoExtractor):
    _VALID_URL = r"(?:loopsearch\d*:)?(?P<address>http://127\.0\.0\.1:\d+/tube/(?P<id>.+))"

    def _real_extract(self, url):
        address, name = self._match_valid_url(url).group("address", "id")
        info = self._download_json(address, name)
        if "error" in info:
            raise ExtractorError(info["error"], expected=True)
        if "entries" in info:
            return self.playlist_result([self.url_result(**entry) for entry in info["entries"]], name)
        return {"id": name, "title": name} | info
