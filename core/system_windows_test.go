package core_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/systemtest"
)

// portOf returns the port on which a process listens.
func portOf(t *testing.T, pid int) uint16 {
	const listenersWithOwners = 3
	var table struct {
		count uint32
		rows  [4096]struct {
			_, _ uint32
			port [4]byte
			_, _ uint32
			pid  uint32
		}
	}
	size := uint32(unsafe.Sizeof(table))
	list := windows.NewLazySystemDLL("iphlpapi.dll").NewProc("GetExtendedTcpTable")
	if failure, _, _ := list.Call(uintptr(unsafe.Pointer(&table)), uintptr(unsafe.Pointer(&size)), 0, windows.AF_INET, listenersWithOwners, 0); failure != 0 {
		t.Fatal(windows.Errno(failure))
	}
	for _, row := range table.rows[:table.count] {
		if int(row.pid) == pid {
			return binary.BigEndian.Uint16(row.port[:])
		}
	}
	t.Fatal("the plugin has no port")
	return 0
}

func TestTheControlPortAnswersNoOtherClient(t *testing.T) {
	rt := open(t)
	conn := must(net.Dial("tcp", fmt.Sprint("127.0.0.1:", portOf(t, rt.Devices()[0].Status().PIDs[0]))))(t)
	defer conn.Close()
	const opening = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "\x00\x00\x00\x04\x00\x00\x00\x00\x00" // That of any gRPC client.
	must(io.WriteString(conn, opening))(t)
	if n, _ := conn.Read(make([]byte, 1)); n > 0 {
		t.Error("the plugin answered")
	}
	wantCall(t, load(t, rt, digits), "classify", []int32{7}, seven)
}

func TestAPluginIsFoundByItsExe(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "Prögram Files")
	check(t, os.Mkdir(folder, 0o700))
	program := filepath.Join(folder, "ireerun-driver-local-sync.EXE")
	check(t, os.WriteFile(program, must(os.ReadFile(must(os.Executable())(t)))(t), 0o700))
	check(t, os.WriteFile(filepath.Join(folder, "ireerun-driver-notes.txt"), nil, 0o600))
	found := discovery.Search{Dirs: []string{folder}}.List(discovery.Driver)
	var names bytes.Buffer
	for _, entry := range found {
		if entry.Path != "" {
			fmt.Fprint(&names, entry.Name, " ")
		}
	}
	if names.String() != "local-sync " {
		t.Errorf("found %q", &names)
	}
	rt := openWith(t, core.Config{
		PluginDirs: []string{folder},
		Devices:    []core.DeviceConfig{{Driver: "local-sync", Env: []string{discovery.ServeVariable + "=ireerun-driver-local-sync"}}},
	})
	wantCall(t, load(t, rt, digits), "classify", []int32{7}, seven)
}

// A frozen plugin cannot see that its channel has closed.
func TestTheJobEndsAFrozenPluginWithItsHost(t *testing.T) {
	host, pid := startDoomedHost(t, t.TempDir())
	check(t, systemtest.Freeze(pid))
	check(t, host.Process.Kill())
	_ = host.Wait()
	eventually(t, "the plugin ends", func() bool { return !systemtest.Running(pid) })
}
