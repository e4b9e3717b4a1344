package loader

import (
	"structs"

	"github.com/ireerun/ireerun/sdk/dylib"
)

// This file mirrors sdk/c/ireerun_driver.h, which has the contracts: cRange is ireerun_range, and so on.
//
// A pointer is a uintptr, since most point outside Go's heap. Go's own memory is kept alive by whoever stores its address.

const (
	entryName   = "ireerun_driver_entry"
	version     = 1
	maxListings = 256
	streamDepth = 4
	codeOK      = 0
	// codeDeclined is no error, and only for pin and start.
	codeDeclined = 256
)

const (
	kindBarrier = iota
	kindFill
	kindCopy
	kindDispatch
)

type cError struct {
	_            structs.HostLayout
	size         uint32
	command      uint32
	hasWorkgroup uint32
	workgroup    [3]uint32
	message      [1024]byte
}

type cRange struct {
	_      structs.HostLayout
	host   uintptr
	memory uintptr
	offset uint64
	length uint64
}

type cCommand struct {
	_             structs.HostLayout
	size          uint32
	kind          uint32
	source        cRange
	target        cRange
	pattern       uint32
	patternSize   uint32
	executable    uintptr
	exportIndex   uint32
	grid          [3]uint32
	constantCount uint32
	bindingCount  uint32
	constants     uintptr
	bindings      uintptr
}

type cSubmission struct {
	_            structs.HostLayout
	size         uint32
	stream       uint32
	more         uint32
	commandCount uint32
	commands     uintptr
	cancel       uintptr
	kept         uintptr
}

type cSource struct {
	_             structs.HostLayout
	size          uint32
	constantCount uint32
	constants     uintptr
	format        uintptr
	data          uintptr
	length        uint64
}

type cExecutable struct {
	_           structs.HostLayout
	size        uint32
	exportCount uint32
	handle      uintptr
	name        uintptr
}

type cExport struct {
	_             structs.HostLayout
	size          uint32
	block         [3]uint32
	name          uintptr
	constantCount uint32
	bindingCount  uint32
	sharedMemory  uint64
}

type cQuery struct {
	_        structs.HostLayout
	category uintptr
	key      uintptr
	value    int64
}

type cLimits struct {
	_                structs.HostLayout
	grid             [3]uint32
	block            [3]uint32
	gridThreads      [3]uint64
	blockThreads     uint32
	constantCount    uint32
	bindingCount     uint32
	bindingAlignment uint32
	sharedMemory     uint64
}

type cDevice struct {
	_               structs.HostLayout
	size            uint32
	concurrency     uint32
	handle          uintptr
	name            uintptr
	architecture    uintptr
	ids             uintptr
	formats         uintptr
	queries         uintptr
	queryCount      uint32
	streams         uint32
	limits          cLimits
	load            dylib.Function
	describeExport  dylib.Function
	execute         dylib.Function
	unload          dylib.Function
	forget          dylib.Function
	close           dylib.Function
	allocate        dylib.Function
	release         dylib.Function
	memoryBytes     uint64
	importBlock     dylib.Function
	importAlignment uint64
	pin             dylib.Function
	unpin           dylib.Function
	start           dylib.Function
	finish          dylib.Function
}

type cOption struct {
	_            structs.HostLayout
	name         uintptr
	kind         uint64
	defaultValue uintptr
	help         uintptr
}

type cSettings struct {
	_          structs.HostLayout
	size       uint32
	zeroMemory uint32
	path       uintptr
	options    uintptr
	lanes      uintptr
	sandboxed  uint64
}

type cListing struct {
	_    structs.HostLayout
	path [128]byte
	name [128]byte
}

type cListings struct {
	_     structs.HostLayout
	size  uint32
	count uint32
	items [maxListings]cListing
}

type cNeeds struct {
	_         structs.HostLayout
	size      uint32
	_         uint32
	libraries uintptr
	read      uintptr
	write     uintptr
	calls     uintptr
	stackSize uint64
	memory    uint64
}

type cDriver struct {
	_           structs.HostLayout
	size        uint32
	version     uint32
	name        uintptr
	release     uintptr
	summary     uintptr
	options     uintptr
	optionCount uint64
	list        dylib.Function
	open        dylib.Function
	needs       dylib.Function
}
