"""The template against the code. AWS itself is not called."""

import json
import re

import botocore.session
import cfnlint.api
import pytest
from botocore import xform_name
from cfnlint.config import ManualArgs
from cfnlint.decode import cfn_yaml

from streamproc.policy.models import JudgeOptions
from streamproc.settings import load_settings
from streamproc.store.backends.dynamodb_tables import TTL_ATTRIBUTE, build_table_definitions
from tests.support.services import ROOT

TEXT = (ROOT / "deploy" / "cloudformation.yaml").read_text()
TEMPLATE = json.loads(json.dumps(cfn_yaml.loads(TEXT)))
RESOURCES = TEMPLATE["Resources"]
# The stack creates the tables and turns on expiry, so no role has to.
STACK_OPERATIONS = {"CreateTable", "DeleteTable", "UpdateTimeToLive"}


def get_granted_actions(role, service):
    policies = RESOURCES[role]["Properties"]["Policies"]
    actions = (
        action for policy in policies for rule in policy["PolicyDocument"]["Statement"] for action in rule["Action"]
    )
    return {action.partition(":")[2] for action in actions if action.startswith(f"{service}:")}


def find_referenced_operations(package, service):
    words = {word for path in (ROOT / package).rglob("*.py") for word in re.findall(r'"(\w+)"', path.read_text())}
    operations = botocore.session.get_session().get_service_model(service).operation_names
    return {operation for operation in operations if {operation, xform_name(operation)} & words}


def test_template_passes_cfn_lint():
    assert not cfnlint.api.lint(TEXT, config=ManualArgs(regions=["us-east-1"], include_checks=["I"]))


@pytest.mark.parametrize(("resource", "index"), [("Decisions", 0), ("Totals", 1)])
def test_table_resource_matches_setup_definition(resource, index):
    properties = RESOURCES[resource]["Properties"]
    name = properties["TableName"].get("Fn::Sub") or f"${{{properties['TableName']['Ref']}}}"
    expiry = {"TimeToLiveSpecification": {"AttributeName": TTL_ATTRIBUTE, "Enabled": True}}
    assert properties | {"TableName": name} == build_table_definitions("${TableName}")[index] | expiry
    assert RESOURCES[resource]["DeletionPolicy"].startswith("Retain")


def test_iam_roles_grant_exactly_the_store_operations():
    setup, pipeline = get_granted_actions("SetupRole", "dynamodb"), get_granted_actions("PipelineRole", "dynamodb")
    assert setup == {"DescribeTable", "DescribeTimeToLive", "PutItem", "Query"}  # the last two for the pseudonym key
    assert pipeline == find_referenced_operations("streamproc/store", "dynamodb") - STACK_OPERATIONS - {
        "DescribeTimeToLive"
    }


def test_parameter_defaults_match_settings():
    settings, parameters = load_settings({}), TEMPLATE["Parameters"]
    assert settings.store.url == f"dynamodb://{parameters['TableName']['Default']}"
    assert JudgeOptions().model == f"bedrock:{parameters['JudgeModel']['Default']}"


@pytest.mark.parametrize(("role", "suffix"), [("PipelineRole", ""), ("SetupRole", "-setup")])
def test_a_role_trusts_one_service_account(role, suffix):
    (statement,) = json.loads(RESOURCES[role]["Properties"]["AssumeRolePolicyDocument"]["Fn::Sub"])["Statement"]
    subject = statement["Condition"]["StringEquals"]["${OidcProvider}:sub"]
    assert subject == "system:serviceaccount:${KubernetesNamespace}:${ServiceAccount}" + suffix
