package testdriver

import (
	"encoding/binary"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/systemtest"
)

// step counts a call of the driver, and acts out the fault if this is its step. Only Execute can lie.
func (d *device) step(name string) error {
	options := d.settings.Options
	fault, marker, step := options.Text("fault"), options.Text("marker"), d.steps.Add(1)
	if text := options.Text("say"); text != "" {
		fmt.Fprint(os.Stdout, text)
		fmt.Fprint(os.Stderr, text)
	}
	if fault == "" || step != options.Int("step") {
		return nil
	}
	if marker != "" {
		file, err := os.OpenFile(marker, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		if err != nil {
			return nil
		}
		fmt.Fprint(file, name)
		file.Close()
	}
	switch fault {
	case "fail":
		return hal.Errorf(hal.Internal, "injected failure")
	case "oom":
		return hal.Errorf(hal.ResourceExhausted, "injected shortage")
	case "lose":
		return hal.Errorf(hal.DeviceLost, "injected sticky fault")
	case "panic":
		panic("injected panic")
	case "abort":
		abort()
	case "exit":
		fmt.Fprintln(os.Stderr, "injected last words")
		os.Exit(7)
	case "kill":
		_ = systemtest.Kill(os.Getpid())
	case "freeze":
		_ = systemtest.Freeze(os.Getpid())
	case "hang":
	default:
		if name != "Execute" {
			return nil
		}
		d.lie(fault)
	}
	time.Sleep(time.Hour)
	return nil
}

// lie writes into the completion ring behind the server's back.
func (d *device) lie(how string) {
	page := (*wire.Page)(unsafe.Add(unsafe.Pointer(&d.settings.Lanes[0]), -int(unsafe.Offsetof(wire.Page{}.Lanes))))
	written := (*atomic.Uint32)(unsafe.Pointer(&page.Completions))
	record := make([]byte, 64)
	length, kind, id := len(record)-8, wire.KindCompletion, page.Running.Load()
	switch how {
	case "lie-cursor":
		written.Add(1 << 30)
	case "lie-length":
		length = 1 << 31
	case "lie-short":
		length = 8
	case "lie-kind":
		kind = 999
	case "lie-turn":
		id += 5
	}
	binary.LittleEndian.PutUint32(record, uint32(length))
	binary.LittleEndian.PutUint16(record[4:], uint16(kind))
	binary.LittleEndian.PutUint64(record[8:], id)
	copy(page.CompletionData[written.Load()%uint32(len(page.CompletionData)):], record)
	written.Add(uint32(len(record)))
	page.HostBell.Ring()
}
