import ast
import re
from pathlib import Path

from CBCT2CTLib.panel.controls import Message

import cbct2ct

# No panel can give the commands, or the mixtures of flags, that these answer.
COMMAND_LINE_ONLY = {"cli", "study", "planning.py", "later_export.py"}
NOT_MESSAGES = {"--columns", "--no-deps", "--fixed-series"}


def shown(text):
    message = Message()
    message.show(text)
    return message.widget.text


def test_a_remedy_names_the_panels_control_and_a_path_stays_as_it_is():
    assert shown("Choose the CPU (--device cpu) meanwhile.") == "Choose the CPU (Device > CPU) meanwhile."
    assert shown("Saved /data/a--mask/--keys.csv") == "Saved /data/a--mask/--keys.csv"


def test_no_flag_in_the_engines_messages_reaches_a_panel_bare():
    engine = Path(cbct2ct.__file__).parent
    files = [file for file in engine.rglob("*.py") if not COMMAND_LINE_ONLY & set(file.relative_to(engine).parts)]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and "--" in str(node.value)]
    bare = {flag for text in texts for flag in re.findall(r"(?<!line's )--[a-z][a-z-]+", shown(text))}
    assert len(texts) > 10 and not bare - NOT_MESSAGES
