"""report.html: one page that works offline. Python prepares the data and the summary; static/ draws the rest.

Start at `page`, and in the browser at static/main.js.
"""

from tiletick.traces.viewer.markup import Section, bullets, element, meter, picture, table
from tiletick.traces.viewer.page import write_report

__all__ = ["Section", "bullets", "element", "meter", "picture", "table", "write_report"]
