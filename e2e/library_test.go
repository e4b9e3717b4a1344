package e2e

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/systemtest"
)

func needCompiler(t *testing.T) {
	t.Helper()
	systemtest.NeedLinux(t, "the commands with which these tests build a driver")
	if _, err := exec.LookPath("/usr/bin/cc"); err != nil {
		t.Skip("a driver in C needs the compiler /usr/bin/cc")
	}
}

// buildLibrary returns the flag for a folder with the driver named slate.
func buildLibrary(t *testing.T, source string) string {
	t.Helper()
	needCompiler(t)
	folder := t.TempDir()
	library := filepath.Join(folder, "libireerun-driver-slate.so")
	if output, err := exec.Command("/usr/bin/cc", "-shared", "-fPIC", "-I../sdk/c", "-o", library, source).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return "--plugin_dir=" + folder
}

func lastLine(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return lines[len(lines)-1]
}

func TestTheGuideToCDriversWorks(t *testing.T) {
	parallel(t)
	needCompiler(t)
	plugintest.NeedSandbox(t)
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	readFile(t, filepath.Join(root, "examples/c-driver/driver.c")) // For the test cache.
	guide := readFile(t, filepath.Join(root, "docs/c-drivers.md"))
	var script string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(guide, -1) {
		if commands := string(block[1]); !strings.Contains(commands, "mingw") { // .ci/try-release builds and runs the DLL.
			script += commands
		}
	}
	shell := prepare(t, "/bin/sh", "-ec", script)
	shell.Dir = t.TempDir()
	shell.Env = append(shell.Env, "IREERUN="+root, "PATH="+binDir+":/usr/bin:/bin")
	result := shell.finish().expect(0, "Driver mine: ", "mine://0")
	if strings.Count(result.stdout, " 0 failed, 0 skipped\n") != 2 || strings.Contains(result.stdout, "INCOMPLETE") {
		t.Errorf("the suite did not pass twice:\n%s", result.stdout)
	}
}

func TestConformanceWithoutKernelsSaysSoLast(t *testing.T) {
	parallel(t)
	folder := buildLibrary(t, "../examples/c-driver/driver.c")
	want := regexp.MustCompile(`INCOMPLETE: \d+ of \d+ checks were skipped, and no kernel was run, because .*slate-text-v1.*--kernels`)
	if last := lastLine(ireerun(t, "conformance --device=slate", folder).expect(0).stdout); !want.MatchString(last) {
		t.Errorf("the last line is: %s", last)
	}
	asJSON := ireerun(t, "conformance --device=slate --json", folder).expect(0)
	if lastLine(asJSON.stdout) != "]" || !want.MatchString(lastLine(asJSON.stderr)) {
		t.Errorf("with --json, the last lines are %q and %q", lastLine(asJSON.stdout), lastLine(asJSON.stderr))
	}
}

func TestALibraryThatHangsAsItLoadsEndsWithItsHost(t *testing.T) {
	parallel(t)
	source := writeFile(t, "hang.c", []byte(`#include <stdio.h>
		#include <unistd.h>
		__attribute__((constructor)) static void hang(void) { fputs("hanging\n", stderr); for (;;) pause(); }`))
	host := prepare(t, "ireerun", "conformance", "--device=slate", buildLibrary(t, source))
	host.Stderr = nil
	printed, err := host.StderrPipe()
	if err == nil {
		err = host.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(printed).ReadString('\n'); line != "hanging\n" {
		t.Fatalf("the command printed %q (%v)", line, err)
	}
	if err := host.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); len(host.family()) > 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	host.finish()
}
