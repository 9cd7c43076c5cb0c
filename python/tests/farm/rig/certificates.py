"""A certificate authority that lasts for one test."""

import subprocess
from pathlib import Path

REQUEST = ["openssl", "req", "-x509", "-config", "/dev/null", "-days", "2", "-nodes"]
REQUEST += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]


class Authority:
    def __init__(self, folder: Path, server_usage: str = "serverAuth,clientAuth") -> None:
        folder.mkdir()
        self._folder, self._server_usage = folder, server_usage
        extensions = ["basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign"]
        self.certificate, self._key = self._make(folder.name, extensions, [])

    def issue(self, name: str, *addresses: str) -> tuple[Path, Path]:
        """A certificate and its key. etcd's gateway shows the server's as a client, too."""
        usage = self._server_usage if addresses else "clientAuth"
        extensions = ["basicConstraints=CA:FALSE", f"extendedKeyUsage={usage}"]
        if addresses:
            extensions.append("subjectAltName=" + ",".join(f"IP:{it}" for it in addresses))
        return self._make(name, extensions, ["-CA", self.certificate, "-CAkey", self._key])

    def settings(self, name: str) -> dict[str, str]:
        """What a gmcp needs to trust this authority and be trusted by it."""
        certificate, key = self.issue(name)
        return {
            "GMCP_FARM_CACERT": str(self.certificate),
            "GMCP_FARM_CERT": str(certificate),
            "GMCP_FARM_KEY": str(key),
        }

    def _make(
        self, name: str, extensions: list[str], signer: list[str | Path]
    ) -> tuple[Path, Path]:
        certificate, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        words = [*REQUEST, *signer, "-subj", f"/CN={name}", "-out", certificate, "-keyout", key]
        words += [word for it in extensions for word in ("-addext", it)]
        subprocess.run(words, check=True, capture_output=True)
        return certificate, key
