"""What the Helm chart needs to know about the code, and the schema of its values."""

from pathlib import Path
from typing import get_args

import yaml
from pydantic import SecretStr

from scripts.references import list_setting_sections
from streamproc.kafka.topics import load_topic_definitions
from streamproc.pipeline.roles import ROLES, load_role
from streamproc.settings.destinations import DestinationName

CHART = Path(__file__).parents[1] / "helm" / "streamproc"
AWS_SECRETS = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"]

STRING = {"type": "string"}
BOOLEAN = {"type": "boolean"}
MAP = {"type": "object"}
COUNT = {"type": "integer", "minimum": 1}
LIST_OF_MAPS = {"type": "array", "items": MAP}
STRING_MAP = MAP | {"additionalProperties": STRING}
SCALAR_MAP = MAP | {"additionalProperties": {"type": ["string", "number", "boolean"]}}


def build_declarations():
    fields = [field for section in list_setting_sections() for field in section.model_fields.values()]
    topics = load_topic_definitions().values()
    return {
        "settings": [field.alias for field in fields],
        "secretSettings": [field.alias for field in fields if _has_secret(field.annotation)] + AWS_SECRETS,
        "sources": {role: list(load_role(role).sources) for role in ROLES},
        "topics": {topic.name: {"partitions": topic.partitions, "config": topic.config} for topic in topics},
    }


def load_alert_rules():
    groups = yaml.safe_load((CHART / "files" / "alerts.yaml").read_text())["groups"]
    return [rule for group in groups for rule in group["rules"]]


def _has_secret(annotation):
    members = getattr(annotation, "__annotations__", {}).values() if isinstance(annotation, type) else ()
    return annotation is SecretStr or any(map(_has_secret, [*getattr(annotation, "__args__", ()), *members]))


def _build_object_schema(**properties):
    return MAP | {"additionalProperties": False, "properties": properties}


def _build_pattern_schema(pattern):
    return STRING | {"pattern": pattern}


SECRET = _build_object_schema(name=STRING, key=STRING) | {"required": ["name", "key"]}
ACCOUNT = _build_object_schema(existing=STRING, annotations=STRING_MAP)
POD = {
    "env": SCALAR_MAP,
    "secretEnv": MAP | {"additionalProperties": SECRET},
    "nodeSelector": STRING_MAP,
    "tolerations": LIST_OF_MAPS,
    "affinity": MAP,
    "priorityClassName": STRING,
}
WORKLOAD = {"enabled": BOOLEAN, "resources": _build_object_schema(requests=MAP, limits=MAP), **POD}


def _build_kafka_schema():
    sasl = _build_object_schema(
        mechanism={"enum": ["", "plain", "scram-sha-256", "scram-sha-512", "msk-iam"]}, username=STRING, password=SECRET
    )
    sasl["if"] = {"properties": {"mechanism": _build_pattern_schema("^(plain|scram)")}}
    sasl["then"] = {
        "properties": {
            "username": _build_pattern_schema("."),
            "password": {"properties": {"name": _build_pattern_schema(".")}},
        }
    }
    tls = _build_object_schema(enabled={"enum": ["auto", True, False]}, ca=SECRET, clientSecret=STRING)
    namespace = _build_pattern_schema("^[A-Za-z0-9._-]*$")
    return _build_object_schema(
        bootstrap=_build_pattern_schema("."), namespace=namespace, partitions=COUNT, sasl=sasl, tls=tls
    )


def build_values_schema():
    size = _build_pattern_schema("^[0-9]+[MGT]i$")
    destinations = {"type": "array", "items": {"enum": list(get_args(DestinationName))}}
    scaling = {"replicas": COUNT, "maxReplicas": COUNT, "lagPerReplica": COUNT}
    role = _build_object_schema(**WORKLOAD, **scaling, stateSize=size, destinations=destinations)
    pull_policy = {"enum": ["Always", "IfNotPresent", "Never"]}
    alert = {"enum": [rule["alert"] for rule in load_alert_rules()]}
    topic_config = _build_object_schema(**dict.fromkeys(load_topic_definitions(), SCALAR_MAP))
    values = _build_object_schema(
        image=_build_object_schema(
            repository=_build_pattern_schema("."),
            tag=STRING,
            digest=STRING,
            pullPolicy=pull_policy,
            pullSecrets=LIST_OF_MAPS,
        ),
        kafka=_build_kafka_schema(),
        aws=_build_object_schema(
            region=_build_pattern_schema("."),
            table=_build_pattern_schema("^[A-Za-z0-9_.-]{3,248}$"),
            archive=_build_pattern_schema("^(s3://.+)?$"),
        ),
        policy={"type": ["object", "string", "null"]},
        policyFiles=STRING_MAP,
        paused=BOOLEAN,
        roles=MAP | {"propertyNames": {"enum": list(ROLES)}, "additionalProperties": role},
        api=_build_object_schema(**WORKLOAD, replicas=COUNT),
        stateStorageClass=STRING,
        setup=_build_object_schema(**WORKLOAD, serviceAccount=ACCOUNT),
        serviceAccount=ACCOUNT,
        terminationGracePeriodSeconds=COUNT,
        podSecurityContext=MAP,
        podLabels=STRING_MAP,
        podAnnotations=STRING_MAP,
        extraVolumes=LIST_OF_MAPS,
        extraVolumeMounts=LIST_OF_MAPS,
        keda=_build_object_schema(enabled=BOOLEAN),
        serviceMonitor=_build_object_schema(
            enabled=BOOLEAN, interval=_build_pattern_schema("^[0-9]+[sm]$"), labels=STRING_MAP
        ),
        prometheusRule=_build_object_schema(
            enabled=BOOLEAN, labels=STRING_MAP, disabled={"type": "array", "items": alert}
        ),
        dashboards=_build_object_schema(enabled=BOOLEAN, labels=STRING_MAP),
        networkPolicy=_build_object_schema(
            enabled=BOOLEAN, apiFrom=LIST_OF_MAPS, metricsFrom=LIST_OF_MAPS, egress=LIST_OF_MAPS
        ),
        ingress=_build_object_schema(
            enabled=BOOLEAN, className=STRING, host=STRING, tlsSecret=STRING, annotations=STRING_MAP
        ),
        strimzi=_build_object_schema(
            enabled=BOOLEAN, cluster=STRING, namespace=STRING, replicas=COUNT, config=topic_config
        ),
        **POD,
        **{"global": MAP},  # Helm adds it when this is a subchart
    )
    return {"$schema": "http://json-schema.org/draft-07/schema#", "$comment": "Written by `make generate`."} | values
