//go:build unix

package cache

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// identify goes by the time of the inode's last change, which, unlike that of the content, no program can set back.
func identify(path string) (identity string, changed time.Time) {
	var info unix.Stat_t
	if unix.Stat(path, &info) != nil {
		return "", time.Time{}
	}
	return fmt.Sprint(info.Dev, info.Ino, info.Size, info.Mtim.Nano(), info.Ctim.Nano()), time.Unix(info.Ctim.Unix())
}
