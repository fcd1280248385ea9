from evalkit.suites.tools.toolbox import ToolLoop as ToolLoop
