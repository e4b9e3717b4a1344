package cli

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/windows"
	"golang.org/x/text/encoding/unicode"
)

func TestPathsWithDrivesSpacesAndOtherLetters(t *testing.T) {
	folder := oddFolder(t, "double4.vmfb", "inputs/four_f32.npy", "inputs/pair.npz")
	module := folder + `\DOUBLE4.VMFB`
	result := folder + `\résultat.npy`
	writeFlags(t, result, strings.Repeat("an older and longer file ", 100))
	succeed(t, "ireerun.exe", module, `--input=@`+folder+`\four_f32.npy`, "--output=@"+result)
	succeed(t, "ireerun.exe", module, `--input=@`+folder+`\pair.npz:first`, "--expected_output=@"+result)

	lines := "--module=\"" + module + "\"\r\n--input=@" + result + "\r\n"
	asPowerShellSaves := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(lines))
	writeFlags(t, folder+`\flags.txt`, asPowerShellSaves)
	if got := succeed(t, "ireerun.exe", `--flagfile=`+folder+`\flags.txt`); !strings.Contains(got, "4xf32=4 8 12 16") {
		t.Errorf("got %q", got)
	}
}

func TestAStockToolsNameInCapitals(t *testing.T) {
	got := succeed(t, `C:\Tools\IREE-BENCHMARK-MODULE.EXE`, "--module="+cases+"double4.vmfb", "--function=main", "--input=4xf32=1",
		"--benchmark_min_time=1x", "--benchmark_format=json")
	if !strings.Contains(got, `"name": "BM_main/process_time/real_time"`) {
		t.Errorf("got %s", got)
	}
}

func TestOutputToNULAndAsBytesToStandardOutput(t *testing.T) {
	module := must(os.Getwd()) + `\` + cases + "double4.vmfb"
	t.Chdir(t.TempDir())
	succeed(t, "ireerun.exe", module, "--input=4xf32=1", "--output=@NUL", "--profile=nul")
	if left := must(os.ReadDir(".")); len(left) > 0 {
		t.Errorf("it wrote %v", left)
	}
	c := newChild(t, module, "--input=4xf32=4.3125", "--output=@/dev/stdout")
	const withALineFeed = "\x00\x00\x0a\x41" // 8.625
	if got := string(must(c.process.Output())); !strings.HasSuffix(got, strings.Repeat(withALineFeed, 4)) {
		t.Errorf("got %q", got)
	}
}

func TestAClosedPipeEndsTheCommandQuietly(t *testing.T) {
	reader, writer, err := os.Pipe()
	check(err)
	defer writer.Close()
	reader.Close()
	c := newChild(t, cases+"double4.vmfb", "--input=4xf32=1")
	c.process.Stdout = writer
	check(c.process.Start())
	c.expectExit(141, "")
	if c.stderr.Len() > 0 {
		t.Errorf("it printed %q", &c.stderr)
	}
}

func TestCtrlCAndCtrlBreakCancelACall(t *testing.T) {
	for name, event := range map[string]byte{"C": windows.CTRL_C_EVENT, "Break": windows.CTRL_BREAK_EVENT} {
		t.Run(name, func(t *testing.T) {
			underWine := windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() == nil
			if underWine && event == windows.CTRL_BREAK_EVENT {
				t.Skip("Wine's consoles cannot raise Ctrl-Break")
			}
			c := startChild(t, cases+"vm_loop_forever.vmfb", "--input=0")
			c.awaitLine("EXEC")
			c.press(event)
			c.expectExit(130, "stopped by Ctrl-C or Ctrl-Break")
		})
	}
}
