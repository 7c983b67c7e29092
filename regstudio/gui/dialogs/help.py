"""The offline manual viewer and the About box."""

import re
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QColor, QDesktopServices, QImage, QTextCursor, QTextDocument, QTextTable
from PySide6.QtWidgets import QDialog, QListWidget, QMessageBox, QTextBrowser, QWidget

from regstudio.core.resources import get_resource_path
from regstudio.core.version import VERSION
from regstudio.gui import theme
from regstudio.gui.widgets.layout import make_hbox
from regstudio.gui.widgets.text import make_message_box

_CONTENTS_PAGE = "README.md"
_IMAGE_WIDTH = 760


def list_manual_pages() -> list[Path]:
    """Return the contents page, then the pages that it links to, in its order."""
    installed_directory = get_resource_path("docs")
    directory = installed_directory if installed_directory.is_dir() else get_resource_path().parent / "docs"
    linked_paths = re.findall(r"\]\(([\w/-]+\.md)", (directory / _CONTENTS_PAGE).read_text("utf-8"))
    return [directory / path for path in dict.fromkeys([_CONTENTS_PAGE, *linked_paths])]


def format_anchor(heading: str) -> str:
    """Return the URL fragment that GitHub gives `heading`."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def _read_title(page: Path) -> str:
    return page.read_text("utf-8").partition("\n")[0].lstrip("# ")


class ManualDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("RegStudio manual")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._pages = list_manual_pages()
        self.page_list = QListWidget()
        self.page_list.setAccessibleName("Pages")
        self.page_list.addItems([_read_title(page) for page in self._pages])
        self.page_list.setFixedWidth(250)
        self.page_list.setWordWrap(True)
        self.page_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.browser = QTextBrowser(openLinks=False)
        self.browser.setAccessibleName("Page")
        self.browser.document().setDocumentMargin(theme.XL)
        make_hbox(self.page_list, (self.browser, 1), margin=theme.S, parent=self)
        self.page_list.currentRowChanged.connect(self._show_page)
        self.browser.anchorClicked.connect(self._open_link)
        self.page_list.setCurrentRow(0)
        self.resize(1120, 660)

    def _show_page(self, index: int) -> None:
        page, document = self._pages[index], self.browser.document()
        text = page.read_text("utf-8")
        self.browser.setMarkdown(text)
        for name in re.findall(r"!\[.*?\]\((.+?)\)", text):
            image = _load_image(page.parent / name, self.devicePixelRatio())
            document.addResource(QTextDocument.ResourceType.ImageResource, QUrl(name), image)
        _style_document(document)

    def _open_link(self, link: QUrl) -> None:
        names = [page.name for page in self._pages]
        if link.scheme() == "https":
            QDesktopServices.openUrl(link)
        elif link.fileName() in names:
            self.page_list.setCurrentRow(names.index(link.fileName()))
        if link.isRelative() and link.hasFragment():
            self._scroll_to_heading(link.fragment())

    def _scroll_to_heading(self, anchor: str) -> None:
        document = self.browser.document()
        block = document.begin()
        while block.isValid():
            if block.blockFormat().headingLevel() and format_anchor(block.text()) == anchor:
                # Qt lays out lazily, so the scroll range is complete only once the last block has a position.
                document.documentLayout().blockBoundingRect(document.lastBlock())
                top = document.documentLayout().blockBoundingRect(block).top()
                return self.browser.verticalScrollBar().setValue(round(top))
            block = block.next()


def _load_image(path: Path, pixel_ratio: float) -> QImage:
    """Load an image scaled to `_IMAGE_WIDTH`, because QTextDocument scales images without smoothing."""
    image = QImage(path).convertToFormat(QImage.Format.Format_RGB32)
    image = image.scaledToWidth(round(_IMAGE_WIDTH * pixel_ratio), Qt.TransformationMode.SmoothTransformation)
    image.setDevicePixelRatio(pixel_ratio)
    return image


def _style_document(document: QTextDocument) -> None:
    """Add paragraph spacing and lighten the table borders of Qt's default Markdown style."""
    block = document.begin()
    while block.isValid():
        cursor, block_format = QTextCursor(block), block.blockFormat()
        if not (cursor.currentTable() or block_format.nonBreakableLines()):
            block_format.setTopMargin(
                theme.XL if block_format.headingLevel() and block.position() else theme.S
            )
            block_format.setBottomMargin(theme.S)
            cursor.setBlockFormat(block_format)
        block = block.next()
    for frame in document.rootFrame().childFrames():
        if isinstance(frame, QTextTable):
            table_format = frame.format()
            table_format.setCellPadding(theme.XS + 1)
            table_format.setBorderCollapse(True)
            table_format.setBorder(1)
            table_format.setTopMargin(theme.S)
            table_format.setBottomMargin(theme.S)
            table_format.setBorderBrush(QColor(theme.get_colors().border))
            frame.setFormat(table_format)


def make_about_box(parent: QWidget) -> QMessageBox:
    box = make_message_box(parent, "About RegStudio", f"RegStudio {VERSION}")
    box.setInformativeText(
        "Regression analysis for people with a table and a question. It works offline.\n\n"
        "Free software under the MIT licence, built on Qt for Python (LGPL 3), pyqtgraph, NumPy, SciPy, "
        "pandas, Numba and LightGBM."
    )
    box.setIconPixmap(theme.load_app_icon().pixmap(64))
    return box
