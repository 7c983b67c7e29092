; A per-user installer. installers/build.py defines VERSION, BUNDLE, ICON and OUTPUT.
Unicode true
ManifestDPIAware true
RequestExecutionLevel user
SetCompressor lzma
!include MUI2.nsh

!define UNINSTALL_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\RegStudio"
; Windows has this folder on every user's PATH, which spares editing the PATH.
!define COMMAND "$LOCALAPPDATA\Microsoft\WindowsApps\regstudio.cmd"
!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!define MUI_FINISHPAGE_RUN "$INSTDIR\RegStudio.exe"

Name "RegStudio"
OutFile "${OUTPUT}"
InstallDir "$LOCALAPPDATA\Programs\RegStudio"

!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; A running program cannot be deleted, which is how one is noticed.
!macro RemoveProgram
  retry:
  ClearErrors
  Delete "$INSTDIR\RegStudio.exe"
  Delete "$INSTDIR\regstudio-cli.exe"
  IfErrors 0 removed
  MessageBox MB_RETRYCANCEL|MB_ICONEXCLAMATION "Close RegStudio first." /SD IDCANCEL IDRETRY retry
  Abort
  removed:
  RMDir /r "$INSTDIR\_internal"
!macroend

!macro TellExplorer
  System::Call "shell32::SHChangeNotify(i 0x08000000, i 0, p 0, p 0)"
!macroend

Section
  !insertmacro RemoveProgram
  SetOutPath "$INSTDIR"
  File /r "${BUNDLE}\*"
  WriteUninstaller "$INSTDIR\Uninstall.exe"
  CreateShortcut "$SMPROGRAMS\RegStudio.lnk" "$INSTDIR\RegStudio.exe"

  ; The variable, not its value, since a batch file cannot hold every user's name.
  FileOpen $0 "${COMMAND}" w
  FileWrite $0 '@"%LOCALAPPDATA%\Programs\RegStudio\regstudio-cli.exe" %*$\r$\n'
  FileClose $0

  WriteRegStr HKCU "Software\Classes\.regstudio" "" "RegStudio.Project"
  WriteRegStr HKCU "Software\Classes\RegStudio.Project" "" "RegStudio project"
  WriteRegStr HKCU "Software\Classes\RegStudio.Project\DefaultIcon" "" "$INSTDIR\RegStudio.exe,0"
  WriteRegStr HKCU "Software\Classes\RegStudio.Project\shell\open\command" "" '"$INSTDIR\RegStudio.exe" "%1"'
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayName "RegStudio"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayVersion "${VERSION}"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayIcon "$INSTDIR\RegStudio.exe"
  WriteRegStr HKCU "${UNINSTALL_KEY}" UninstallString '"$INSTDIR\Uninstall.exe"'
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoModify 1
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoRepair 1
  !insertmacro TellExplorer
SectionEnd

; Preferences and autosaved work are the user's, and stay.
Section Uninstall
  !insertmacro RemoveProgram
  Delete "$INSTDIR\Uninstall.exe"
  RMDir "$INSTDIR"
  RMDir /r "$LOCALAPPDATA\RegStudio\Cache"
  Delete "$SMPROGRAMS\RegStudio.lnk"
  Delete "${COMMAND}"
  DeleteRegKey HKCU "Software\Classes\.regstudio"
  DeleteRegKey HKCU "Software\Classes\RegStudio.Project"
  DeleteRegKey HKCU "${UNINSTALL_KEY}"
  !insertmacro TellExplorer
SectionEnd
