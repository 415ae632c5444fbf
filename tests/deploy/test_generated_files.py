from scripts.generate import ROOT, build_generated_files
from scripts.references import list_setting_sections


def test_generated_files_are_up_to_date():
    stale = [str(path.relative_to(ROOT)) for path, text in build_generated_files().items() if path.read_text() != text]
    assert not stale, "run `make generate`"


def test_every_setting_is_described():
    fields = [field for section in list_setting_sections() for field in section.model_fields.values()]
    assert not [field.alias for field in fields if not field.description]
