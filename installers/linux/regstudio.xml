<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-regstudio">
    <comment>RegStudio project</comment>
    <icon name="regstudio"/>
    <glob pattern="*.regstudio" weight="80"/>
  </mime-type>
</mime-info>
