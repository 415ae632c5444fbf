"""A broker with a SASL listener and a mutual-TLS listener, under a throwaway certificate authority."""

import datetime
import ipaddress

from confluent_kafka.admin import AdminClient, ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.kafka import KafkaCluster

USERNAME = "streamproc"
PASSWORD = "correct-horse-battery"
KEY_PASSWORD = "key-staple-secret"


def write_certificates(directory):
    """Write ca.crt, and a .crt and .key for broker and client. The client's key is encrypted."""
    directory.mkdir(parents=True, exist_ok=True)
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "broker", "client")}
    for name, key in keys.items():
        certificate = _build_unsigned_certificate(name, key).sign(keys["ca"], hashes.SHA256())
        (directory / f"{name}.crt").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
        encrypted = serialization.BestAvailableEncryption(KEY_PASSWORD.encode())
        encryption = encrypted if name == "client" else serialization.NoEncryption()
        pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
        (directory / f"{name}.key").write_bytes(pem)


def _build_unsigned_certificate(name, key):
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
        .issuer_name(x509.Name.from_rfc4514_string("CN=ca"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=1))
        .add_extension(x509.BasicConstraints(ca=name == "ca", path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False)
    )


class SecureKafka(KafkaCluster):
    """`get_address("SASL")` accepts PLAIN and SCRAM over TLS, and enforces ACLs for every user but USERNAME.

    `get_address("MTLS")` requires a client certificate. `bootstrap` needs no authentication.
    """

    def __init__(self, directory):
        write_certificates(directory)
        keystore = directory / "broker.pem"
        keystore.write_text((directory / "broker.key").read_text() + (directory / "broker.crt").read_text())
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        plain = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";'
        properties = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": directory / "ca.crt",
            "listener.name.mtls.ssl.client.auth": "required",
            "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl.plain.sasl.jaas.config": plain,
            "listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{USERNAME};User:CN=client",
        }
        super().__init__(directory, listeners={"SASL": "SASL_SSL", "MTLS": "SSL"}, properties=properties)

    def add_user(self, name):
        """Its password is PASSWORD."""
        admin = AdminClient({"bootstrap.servers": self.bootstrap})
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            credential = UserScramCredentialUpsertion(name, ScramCredentialInfo(mechanism, 4096), PASSWORD.encode())
            admin.alter_user_scram_credentials([credential])[name].result()

    def get_sasl_settings(self, mechanism="scram-sha-512", username=USERNAME):
        return {
            "STREAMPROC_KAFKA": self.get_address("SASL"),
            "STREAMPROC_KAFKA_SASL": mechanism,
            "STREAMPROC_KAFKA_USERNAME": username,
            "STREAMPROC_KAFKA_PASSWORD": PASSWORD,
            "STREAMPROC_KAFKA_CA_FILE": str(self.directory / "ca.crt"),
        }

    def get_mutual_tls_settings(self):
        return {
            "STREAMPROC_KAFKA": self.get_address("MTLS"),
            "STREAMPROC_KAFKA_CA_FILE": str(self.directory / "ca.crt"),
            "STREAMPROC_KAFKA_CERT_FILE": str(self.directory / "client.crt"),
            "STREAMPROC_KAFKA_KEY_FILE": str(self.directory / "client.key"),
            "STREAMPROC_KAFKA_KEY_PASSWORD": KEY_PASSWORD,
        }
