"""The preview of a report's PDF pages. Only visible pages are rendered, on a worker thread."""

from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QWidget

from regstudio.core.task import Task
from regstudio.export.layout import PAPER_SIZES
from regstudio.export.pdf import Page, paint_page
from regstudio.gui import theme
from regstudio.report.options import Paper
from regstudio.session.jobs import JobManager

_IMAGE_CACHE_SIZE = 8


class PagesView(QWidget):
    def __init__(self, jobs: JobManager) -> None:
        super().__init__()
        self.setAccessibleName("Preview")
        self.jobs = jobs
        self.pages: list[Page] = []
        self._paper_size = PAPER_SIZES["A4"]
        # Page index -> (page, width, image). A stale image is shown until its replacement is rendered.
        self._image_cache: dict[int, tuple[Page, int, QImage]] = {}

    def set_pages(self, pages: list[Page], paper: Paper) -> None:
        self.pages, self._paper_size = pages, PAPER_SIZES[paper]
        self.setMinimumHeight(self._compute_page_rect(len(pages)).top())
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.setMinimumHeight(self._compute_page_rect(len(self.pages)).top())

    def paintEvent(self, event: QPaintEvent) -> None:
        visible_rect = self.visibleRegion().boundingRect()
        with QPainter(self) as painter:
            for page_index, page in enumerate(self.pages):
                if (rect := self._compute_page_rect(page_index)).intersects(visible_rect):
                    painter.fillRect(rect.adjusted(-1, -1, 1, 1), QColor(theme.get_colors().strong_border))
                    painter.fillRect(rect, QColor("white"))
                    cached_page, width, image = self._image_cache.get(page_index, (None, 0, QImage()))
                    painter.drawImage(rect, image)
                    if (cached_page is not page or width != rect.width()) and not self.jobs.is_running(self):
                        self._schedule_render(page_index, page, rect)

    def _compute_page_rect(self, page_index: int) -> QRect:
        width = max(1, min(self.width() - 2 * theme.M, round(self._paper_size[0])))
        height = round(width * self._paper_size[1] / self._paper_size[0])
        return QRect((self.width() - width) // 2, 1 + page_index * (height + theme.M), width, height)

    def _schedule_render(self, page_index: int, page: Page, rect: QRect) -> None:
        size = (QRectF(rect).size() * self.devicePixelRatioF()).toSize()
        scale = size.width() / self._paper_size[0]

        def render_page(task: Task) -> QImage:
            image = QImage(size, QImage.Format.Format_RGB32)
            image.fill(QColor("white"))
            with QPainter(image) as painter:
                painter.setRenderHints(
                    QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
                )
                painter.scale(scale, scale)
                paint_page(painter, page, task)
            return image

        def on_rendered(image: QImage) -> None:
            nearby = {
                index: entry
                for index, entry in self._image_cache.items()
                if abs(index - page_index) < _IMAGE_CACHE_SIZE / 2
            }
            self._image_cache = nearby | {page_index: (page, rect.width(), image)}
            self.update()

        self.jobs.start_job(self, render_page, on_rendered)
