package options

import (
	"testing"

	"github.com/ireerun/ireerun/core/hal"
)

func TestPathsKeepTheirMarksAndDrives(t *testing.T) {
	driver := hal.DriverInfo{Options: []hal.Option{{Name: "paths", Kind: hal.PathsOption}}}
	for given, want := range map[string]string{
		`embedded:C:\a b.so;c.dll`: `embedded:C:\a b.so;D:\etc\c.dll`,
		`file:lib\a.dll`:           `file:D:\etc\lib\a.dll`,
		`\top\a.dll`:               `D:\top\a.dll`,
		`\\server\share\a.dll`:     `\\server\share\a.dll`,
		`;a.dll;;`:                 `D:\etc\a.dll`,
		`E:a.dll`:                  `E:a.dll`,
	} {
		if got, err := Resolve(driver, map[string]string{"paths": given}, `D:\etc`); err != nil || got["paths"] != want {
			t.Errorf("%s: got %v, %v; want %s", given, got, err, want)
		}
	}
}
