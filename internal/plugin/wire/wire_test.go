package wire

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/status"
)

var samples = []Record{
	&Map{Segment: 1, Size: 2, Writable: true, Address: 33},
	&Seal{Segment: 3, File: 34},
	&Release{ID: 4},
	&Define{ID: 5, Commands: []Command{{
		Op: OpDispatchIndirect, Executable: 6, Export: 7, Grid: [3]uint32{8, 9, 10}, Words: []uint32{11},
		Ranges: []Range{{Segment: 12, Slot: 13, Offset: 14, Length: ToEnd}}, Data: []byte{15},
	}}},
	&Submit{
		ID: 16, Recording: 17, Acknowledged: 18, Timed: true, After: []uint64{19}, Table: []Range{{Segment: 20, Offset: 21, Length: 22}},
		Behind: []uint64{32},
	},
	&Completion{
		ID: 23, Code: status.DeviceLost, Command: 24, HasWorkgroup: true, Workgroup: [3]uint32{25, 26, 27}, Requested: 28,
		Message: "ab", Timings: []Timing{{29, 30, 31}}, Address: 35,
	},
}

// facts lists everything that a plugin built on an earlier release relies on.
func facts() []string {
	var page Page
	lines := []string{
		fmt.Sprint("handshake ", Handshake(), " ", PluginName, " ", serviceName, " ", SocketDescriptor),
		fmt.Sprint("methods ", []string{MethodDescribe, MethodListDevices, MethodOpen, MethodLoadExecutable, MethodAllocate, MethodCallKernel}),
		fmt.Sprint("ops ", []Op{OpBarrier, OpFill, OpUpdate, OpCopy, OpDispatch, OpDispatchIndirect}),
		fmt.Sprint("option kinds ", []hal.OptionKind{hal.TextOption, hal.IntegerOption, hal.SizeOption, hal.BoolOption, hal.DurationOption, hal.PathsOption}),
		fmt.Sprint("upkeep id ", uint64(UpkeepID)),
		fmt.Sprint("feature ", FeatureConcurrent, " slots ", MaxSlots),
		fmt.Sprint("feature ", FeatureRequestSlots),
		fmt.Sprint("feature ", FeatureStdout),
		fmt.Sprint("feature ", FeatureSandbox, " listener ", ListenerTag),
		fmt.Sprint("feature ", FeatureGuards),
		fmt.Sprint("feature ", FeatureImports),
		fmt.Sprint("page size ", PageSize, " window ", len(page.Cancel)),
	}
	for _, value := range []any{&page, &page.Submissions, &page.HostBell, &hal.Lane{}, &Slot{}, &RequestSlot{}} {
		layout := reflect.TypeOf(value).Elem()
		for field := range layout.Fields() {
			if field.Name != "_" {
				lines = append(lines, fmt.Sprintf("layout %s.%s at %d size %d", layout.Name(), field.Name, field.Offset, field.Type.Size()))
			}
		}
	}
	for _, record := range samples {
		lines = append(lines, fmt.Sprintf("record %d %x", record.kind(), record.appendTo(nil)))
	}
	for name, message := range map[string]any{
		"reply": reply{}, "description": Description{}, "open": OpenRequest{}, "opened": OpenReply{}, "listing": hal.Listing{},
		"load": LoadRequest{}, "loaded": hal.ExecutableInfo{}, "allocate": AllocateRequest{}, "kernel": KernelRequest{},
	} {
		lines = append(lines, jsonFields("json "+name, reflect.TypeOf(message))...)
	}
	return lines
}

func jsonFields(path string, t reflect.Type) (lines []string) {
	switch t.Kind() {
	case reflect.Slice, reflect.Array, reflect.Map:
		return jsonFields(path+"."+t.Kind().String(), t.Elem())
	case reflect.Pointer:
		return jsonFields(path, t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			lines = append(lines, jsonFields(path+"."+name, field.Type)...)
		}
		return lines
	default:
		return []string{path + " " + t.Kind().String()}
	}
}

// TestVersionOneStaysCompatible fails if a released fact changes. Additions pass: record them in the file at a release.
func TestVersionOneStaysCompatible(t *testing.T) {
	released, err := os.ReadFile("testdata/version1.txt")
	if len(released) == 0 {
		t.Fatalf("%v; it should hold:\n%s", err, strings.Join(facts(), "\n"))
	}
	for line := range strings.Lines(string(released)) {
		line = strings.TrimSpace(line)
		holds := false
		for _, fact := range facts() {
			holds = holds || fact == line || strings.HasPrefix(line, "record ") && strings.HasPrefix(fact, line)
		}
		if !holds {
			t.Errorf("plugins of earlier releases rely on: %s", line)
		}
	}
}

type decodable interface{ Decode([]byte) error }

func TestRecordsRoundTripAndRefuseEveryTruncation(t *testing.T) {
	for _, record := range samples {
		payload := record.appendTo(nil)
		decoded, ok := reflect.New(reflect.TypeOf(record).Elem()).Interface().(decodable)
		if !ok {
			if id, err := DecodeID(payload); err != nil || id != uint64(payload[0]) {
				t.Errorf("%T: got %d, %v", record, id, err)
			}
			continue
		}
		if err := decoded.Decode(append(payload, "a later field"...)); err != nil || !reflect.DeepEqual(decoded, record) {
			t.Errorf("got %+v, %v; want %+v", decoded, err, record)
		}
		for length := range payload {
			// The first release leaves out the last field of some records.
			addedField := map[Kind]int{KindMap: 8, KindSeal: 8, KindSubmit: 12, KindCompletion: 8}[record.kind()]
			wholeAsReleased := length == len(payload)-addedField
			if err := decoded.Decode(payload[:length]); (err == nil) != wholeAsReleased {
				t.Errorf("%T was read from %d of its %d bytes", record, length, len(payload))
			}
		}
	}
}

func TestRingCarriesRecordsOfAnySize(t *testing.T) {
	page, random := new(Page), rand.New(rand.NewPCG(1, 2))
	out, _ := page.HostEnds(7)
	_, in := page.PluginEnds(7)
	// Start just short of where the cursors wrap.
	out.written, out.read = 1<<32-1000, 1<<32-1000
	in.read.Store(out.read)
	page.Submissions.written.Store(out.read)
	page.Submissions.read.Store(out.read)

	var sent, received [][]byte
	for i := 0; i < 200 || out.Backlog() > 0 || in.HasData(); i++ {
		if i < 200 {
			record := &Define{Commands: []Command{{Data: bytes.Repeat([]byte{byte(i)}, random.IntN(1<<random.IntN(21)))}}}
			sent = append(sent, record.appendTo(nil))
			out.Add(record)
		}
		err := out.Flush()
		if random.IntN(2) == 0 {
			err = errors.Join(err, in.Receive(func(_ Kind, payload []byte) error {
				received = append(received, bytes.Clone(payload))
				return nil
			}))
			if out.CanResume() != (out.Backlog() > 0) {
				t.Fatal("a stalled writer would not be resumed")
			}
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if !reflect.DeepEqual(sent, received) {
		t.Errorf("%d records were sent, and %d other ones received", len(sent), len(received))
	}
}

// A Flush on another goroutine may end a stall between CanResume and Resume.
func TestResumeTellsAnEndedStallFromAFalseOne(t *testing.T) {
	page := new(Page)
	out, _ := page.HostEnds(0)
	_, in := page.PluginEnds(0)
	out.Add(&Define{Commands: []Command{{Data: make([]byte, 300<<10)}}})
	if err := errors.Join(out.Flush(), in.Receive(nil)); err != nil || !out.CanResume() {
		t.Fatalf("the writer did not stall: %v", err)
	}
	if err := errors.Join(out.Flush(), out.Resume()); err != nil {
		t.Errorf("a stall that had ended gave: %v", err)
	}
	page.Submissions.stalled.Store(1)
	if out.Resume() == nil {
		t.Error("a stall that the plugin made up was believed")
	}
}

// FuzzHostSide lets a plugin put anything in the completion ring and in the cursors of both rings.
func FuzzHostSide(f *testing.F) {
	header, _ := hex.DecodeString("4600000006000000")
	valid := samples[len(samples)-1].appendTo(header)
	f.Add(valid, uint32(len(valid)), uint32(0))
	f.Add(valid, uint32(1<<31), uint32(1<<31))
	f.Add([]byte{255, 255, 255, 255, 6, 0, 0, 0}, uint32(8), uint32(1))
	page := new(Page)
	f.Fuzz(func(t *testing.T, data []byte, written, read uint32) {
		clear(unsafe.Slice((*byte)(unsafe.Pointer(page)), unsafe.Offsetof(page.SubmissionData)))
		out, in := page.HostEnds(0)
		copy(page.CompletionData[:], data)
		page.Completions.written.Store(written)
		page.Submissions.read.Store(read)
		err := in.Receive(func(_ Kind, payload []byte) error {
			var c Completion
			err := c.Decode(payload)
			if len(c.Message) > 3*MaxMessage || len(c.Timings) > len(payload) || strings.Contains(c.Message, "\x1b") {
				t.Errorf("%d bytes became %+v", len(payload), c)
			}
			return err
		})
		if written > uint32(len(page.CompletionData)) && err == nil {
			t.Error("a cursor past the ring was accepted")
		}
		out.Add(&Define{Commands: []Command{{Data: make([]byte, len(page.SubmissionData))}}})
		if out.Flush() == nil && out.written-out.read > uint32(len(page.SubmissionData)) {
			t.Error("unread bytes were overwritten")
		}
	})
}

func FuzzReply(f *testing.F) {
	good, _ := EncodeReply(OpenReply{Device: hal.DeviceInfo{Name: "x"}}, nil)
	bad, _ := EncodeReply(nil, status.Errorf(status.NotFound, "gone\x1b[2J"))
	f.Add(good)
	f.Add(bad)
	f.Add([]byte(`{"result":{"device":[]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, result := range []any{new(OpenReply), new(Description), new(hal.ExecutableInfo), new([]uint64), nil} {
			err := DecodeReply(data, result)
			if err == nil && !json.Valid(data) || err != nil && (status.Of(err) == status.OK || strings.Contains(err.Error(), "\x1b")) {
				t.Errorf("got %q", err)
			}
		}
	})
}

func TestReplyOfCountlessItemsIsRefusedUnread(t *testing.T) {
	var info hal.ExecutableInfo
	err := DecodeReply([]byte(`{"result":{"exports":[`+strings.Repeat("0,", MaxReply/4)+`0]}}`), &info)
	if status.Of(err) != status.ResourceExhausted || info.Exports != nil {
		t.Errorf("got %d exports, and %v", len(info.Exports), err)
	}
}

func TestLaggingReaderKeepsOnlyWhatItHasNotRead(t *testing.T) {
	page := new(Page)
	out, _ := page.HostEnds(0)
	_, in := page.PluginEnds(0)
	record := &Define{Commands: []Command{{Data: make([]byte, len(page.SubmissionData)/2)}}}
	for range 200 {
		for out.Backlog() < 2*len(page.SubmissionData) {
			out.Add(record)
		}
		if err := errors.Join(out.Flush(), in.Receive(func(_ Kind, payload []byte) error { return new(Define).Decode(payload) })); err != nil {
			t.Fatal(err)
		}
	}
	if held := cap(out.backlog); held > 16*len(page.SubmissionData) {
		t.Errorf("it holds %d bytes for a backlog of %d", held, out.Backlog())
	}
}
