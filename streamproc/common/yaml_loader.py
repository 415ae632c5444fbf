"""YAML to plain values, guided by a model so that `version: 1.10` stays "1.10" and `id: no` stays "no"."""

from typing import Any, get_args, get_origin

import yaml
from pydantic import BaseModel

from streamproc.common.errors import DocumentError, convert_document_errors
from streamproc.common.json_parser import TOO_DEEP_MESSAGE, require_serializable

MAX_VALUES = 200_000  # counted with aliases expanded, which can multiply a small file many times over
_TAG = "tag:yaml.org,2002:"


def parse_yaml(text: str | bytes, model: type[BaseModel], error_type: type[Exception]) -> Any:
    """Parse one document. An unquoted scalar stays a string where `model` has a string field. Raises `error_type`."""
    with convert_document_errors(error_type):
        return _decode_yaml(text, model)


def _decode_yaml(text: str | bytes, model: type[BaseModel]) -> Any:
    try:
        return require_serializable(_Loader(text).read_document(model))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        location = f" (line {mark.line + 1}, column {mark.column + 1})" if mark else ""
        raise DocumentError(f"not YAML: {', '.join(filter(None, [error.context, error.problem]))}{location}") from None
    except yaml.reader.ReaderError as error:
        raise DocumentError(f"not UTF-8 text at position {error.position}: {error.reason}") from None
    except RecursionError:
        raise DocumentError(TOO_DEEP_MESSAGE) from None


class _Loader(yaml.SafeLoader):
    value_count = 0

    def read_document(self, model: type[BaseModel]) -> Any:
        root = self.get_single_node()
        return self._read_value(root, model) if root else None

    def _read_value(self, node: yaml.Node, annotation: Any) -> Any:
        self.value_count += 1
        if self.value_count > MAX_VALUES:
            raise DocumentError(f"holds more than {MAX_VALUES} values")
        options = get_args(annotation) if get_origin(annotation) not in (None, list, dict) else (annotation,)
        if isinstance(node, yaml.MappingNode):
            fields, value_type = _get_field_types(options), _get_item_type(options, dict)
            entries = self._read_entries(node).items()
            return {key: self._read_value(child, fields.get(key.lower(), value_type)) for key, child in entries}
        if isinstance(node, yaml.SequenceNode):
            item_type = _get_item_type(options, list)
            return [self._read_value(child, item_type) for child in node.value]
        if node.tag in (_TAG + "timestamp", _TAG + "value") or (str in options and node.tag != _TAG + "null"):
            return node.value
        try:
            return self.construct_object(node)
        except (ValueError, KeyError):
            raise DocumentError(f"cannot read {node.value!r} (line {node.start_mark.line + 1})") from None

    def _read_entries(self, node: yaml.MappingNode) -> dict[str, yaml.Node]:
        entries: dict[str, yaml.Node] = {}
        merged: dict[str, yaml.Node] = {}
        for key, child in node.value:
            self.value_count += 1
            line = key.start_mark.line + 1
            if key.tag == _TAG + "merge":
                for source in child.value if isinstance(child, yaml.SequenceNode) else [child]:
                    if not isinstance(source, yaml.MappingNode) or self.value_count > MAX_VALUES:
                        raise DocumentError(f"cannot merge this value (line {line})")
                    merged = self._read_entries(source) | merged
            elif not isinstance(key, yaml.ScalarNode):
                raise DocumentError(f"a key should be a string (line {line})")
            elif entries.setdefault(key.value, child) is not child:
                raise DocumentError(f"the key {key.value!r} appears twice (line {line})")
        return merged | entries


def _get_item_type(options: tuple[Any, ...], container: type) -> Any:
    return next((get_args(option)[-1] for option in options if get_origin(option) is container), None)


def _get_field_types(options: tuple[Any, ...]) -> dict[str, Any]:
    return {
        (field.alias or name).lower(): field.annotation
        for option in options
        if isinstance(option, type) and issubclass(option, BaseModel)
        for name, field in option.model_fields.items()
    }
