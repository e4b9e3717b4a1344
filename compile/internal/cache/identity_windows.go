package cache

import (
	"fmt"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/ireerun/ireerun/internal/platform"
)

// basicInfo is FILE_BASIC_INFO.
type basicInfo struct {
	created, read, written, changed windows.Filetime
	_                               uint64
}

// identify goes by the time of the file's last change of any kind, which copying and unpacking do not set back.
// The path counts too, since some file systems have no such time, and give no file a lasting number.
func identify(path string) (identity string, changed time.Time) {
	info, err := os.Stat(path)
	if err != nil {
		return "", time.Time{}
	}
	identity = fmt.Sprint(path, " ", info.Size(), info.ModTime().UnixNano())
	if !info.Mode().IsRegular() {
		return identity, info.ModTime()
	}
	file, err := platform.Open(path, false)
	if err != nil {
		return "", time.Time{}
	}
	defer file.Close()
	handle := windows.Handle(file.Fd())
	var id windows.ByHandleFileInformation
	var times basicInfo
	_ = windows.GetFileInformationByHandle(handle, &id) // Either stays zero where the file system lacks it.
	_ = windows.GetFileInformationByHandleEx(handle, windows.FileBasicInfo, (*byte)(unsafe.Pointer(&times)), uint32(unsafe.Sizeof(times)))
	changed = info.ModTime()
	if times.changed != (windows.Filetime{}) {
		changed = time.Unix(0, times.changed.Nanoseconds())
	}
	return fmt.Sprint(identity, " ", id.VolumeSerialNumber, id.FileIndexHigh, id.FileIndexLow, changed.UnixNano()), changed
}
