package toolchain

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/windows"

	"github.com/ireerun/ireerun/internal/status"
)

// packagesPatterns are below the folder that has Scripts. The second is for pip install --user.
var packagesPatterns = []string{"Lib/site-packages", "site-packages"}

// suitsLinker reports whether a path survives the compiler's call of its linker. That goes through cmd.exe, with no quotes
// around its files, and has its UTF-8 read in the system's code page.
func suitsLinker(path string) bool {
	return !strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"%&^|<>()!`, r) })
}

// LinkerEnv returns the variables that put the compiler's temporary files into dir, if the linker can take its name.
func LinkerEnv(dir string) []string {
	env := []string{"NoDefaultCurrentDirectoryInExePath=1"} // A file in the working folder must not stand in for the linker.
	if folder := linkerFolder(dir); folder != "" {
		env = append(env, "TMP="+folder, "TEMP="+folder)
	}
	return env
}

// CheckLinkerFolder says why no link can succeed with the variables of [LinkerEnv], or returns nil.
func CheckLinkerFolder(dir string) error {
	if linkerFolder(dir) != "" {
		return nil
	}
	return status.Errorf(status.FailedPrecondition, "the compiler's linker cannot take the name of the temporary folder %s\n"+
		`  set TMP to a folder whose path has only ASCII letters and digits, such as C:\Temp`, os.TempDir())
}

// CompilerForAMD returns the program that compiles for AMD's GPUs. That finds its linker and libraries only by its own path,
// so if that is unsuitable, it is started by its short name, with no launcher.
func (t *Toolchain) CompilerForAMD() string {
	if folder := t.awkwardFolder(); folder != "" {
		if program := filepath.Join(shortName(folder), compilerName+programSuffix); exists(program) {
			return program
		}
	}
	return t.Compiler
}

// linkerFolder returns a name for dir, or else for the user's temporary folder, that suits the linker. It is "" if there is none.
func linkerFolder(dir string) string {
	for _, name := range []string{dir, shortName(dir), os.TempDir(), shortName(os.TempDir())} {
		if suitsLinker(name) {
			return name
		}
	}
	return ""
}

// shortName returns a path like C:\Users\JOSMAR~1, or the path itself if its volume keeps no such names.
func shortName(path string) string {
	long, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return path
	}
	var short [windows.MAX_PATH]uint16
	if length, err := windows.GetShortPathName(long, &short[0], windows.MAX_PATH); err != nil || length >= windows.MAX_PATH {
		return path
	}
	return windows.UTF16ToString(short[:])
}
