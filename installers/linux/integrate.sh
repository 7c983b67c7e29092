#!/bin/sh
# Adds this folder's RegStudio to your menu, file types and ~/.local/bin. "integrate.sh --remove" undoes that.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
data=${XDG_DATA_HOME:-$HOME/.local/share}
entry=$data/applications/regstudio.desktop
type=$data/mime/packages/regstudio.xml
icon=$data/icons/hicolor/scalable/apps/regstudio.svg
link=$HOME/.local/bin/regstudio

if [ "${1:-}" = --remove ]; then
    rm -f "$entry" "$type" "$icon" "$link"
else
    install -D -m 644 "$here/regstudio.xml" "$type"
    install -D -m 644 "$here/_internal/regstudio/resources/icons/app.svg" "$icon"
    mkdir -p "$data/applications" "$HOME/.local/bin"
    { grep -v '^Exec=' "$here/regstudio.desktop"; printf 'Exec="%s/RegStudio" %%f\n' "$here"; } >"$entry"
    ln -sf "$here/regstudio-cli" "$link"
fi
if command -v update-mime-database >/dev/null; then update-mime-database "$data/mime"; fi
if command -v update-desktop-database >/dev/null; then update-desktop-database "$data/applications"; fi
