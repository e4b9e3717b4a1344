//go:build !unix && !windows

package cache

import (
	"fmt"
	"os"
	"time"
)

func identify(path string) (identity string, changed time.Time) {
	info, err := os.Stat(path)
	if err != nil {
		return "", time.Time{}
	}
	return fmt.Sprint(path, " ", info.Size(), info.ModTime().UnixNano()), info.ModTime()
}
