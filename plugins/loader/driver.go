package loader

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/dylib"
)

// optionKinds is indexed by the header's numbers.
var optionKinds = []hal.OptionKind{
	hal.TextOption, hal.IntegerOption, hal.SizeOption, hal.BoolOption, hal.DurationOption, hal.PathsOption,
}

// zeroValues stand in for an option that has no value and no default.
var zeroValues = map[hal.OptionKind]string{hal.IntegerOption: "0", hal.SizeOption: "0", hal.BoolOption: "false", hal.DurationOption: "0"}

type driver struct {
	table cDriver
	info  hal.DriverInfo
	// badNeeds is for Open to return, since Needs cannot fail.
	badNeeds error
}

// readDriver checks the description that a library's entry returned.
func readDriver(address uintptr) (*driver, error) {
	if address == 0 {
		return nil, hal.Errorf(hal.Incompatible, "%s returned NULL for version %d of ireerun_driver.h; the driver may need a later ireerun",
			entryName, version)
	}
	r := &reader{subject: "ireerun_driver"}
	d := &driver{}
	// Only the first two fields are sure to be there.
	var start [2]uint32
	r.follow("size", func() { start = *at[[2]uint32](address) })
	size, itsVersion := start[0], start[1]
	switch {
	case itsVersion > version:
		return nil, hal.Errorf(hal.Incompatible, "it needs version %d of ireerun_driver.h, and this ireerun has version %d; "+
			"upgrade ireerun, or rebuild the driver with this release's header", itsVersion, version)
	case itsVersion == 0:
		r.refuse("version", "is 0, not IREERUN_VERSION")
	case size < sizeOf[cDriver]():
		r.refuse("size", "is %d, but the struct has %d bytes", size, sizeOf[cDriver]())
	default:
		r.follow("size", func() { d.table = *at[cDriver](address) })
	}
	d.info = hal.DriverInfo{
		Name:    r.requiredText("name", d.table.name),
		Version: r.text("release", d.table.release),
		Summary: r.text("summary", d.table.summary),
		Options: readOptions(r, &d.table),
	}
	if !regexp.MustCompile(`^[a-z0-9-]+$`).MatchString(d.info.Name) {
		r.refuse("name", "is %.40q, but may have only lower-case letters, digits and hyphens", d.info.Name)
	}
	r.require("list", d.table.list)
	r.require("open", d.table.open)
	return d, r.err
}

func readOptions(r *reader, table *cDriver) []hal.Option {
	var options []hal.Option
	count := r.count("option_count", table.optionCount, mostItems)
	for _, raw := range readArray[cOption](r, "options", table.options, count) {
		option := hal.Option{
			Name:    r.requiredText("options[].name", raw.name),
			Kind:    optionKinds[r.count("options[].kind", raw.kind, uint64(len(optionKinds)-1))],
			Default: r.text("options[].default_value", raw.defaultValue),
			Help:    r.text("options[].help", raw.help),
		}
		if !regexp.MustCompile(`^[a-z0-9_]+$`).MatchString(option.Name) {
			r.refuse("options[].name", "is %.40q, but may have only lower-case letters, digits and underscores", option.Name)
		}
		if slices.ContainsFunc(options, func(earlier hal.Option) bool { return earlier.Name == option.Name }) {
			r.refuse("options", "has %.40q twice", option.Name)
		}
		if r.err != nil {
			return nil
		}
		options = append(options, option)
	}
	return options
}

func (d *driver) Info() hal.DriverInfo { return d.info }

func (d *driver) pinSettings(a *arguments, settings hal.Settings) uintptr {
	var values []uintptr
	for _, option := range d.info.Options {
		values = append(values, a.text(cmp.Or(settings.Options[option.Name], zeroValues[option.Kind])))
	}
	return pin(a, &cSettings{
		size:       sizeOf[cSettings](),
		zeroMemory: flag(settings.ZeroMemory),
		path:       a.text(settings.Path),
		options:    pinSlice(a, append(values, 0)),
		lanes:      pinSlice(a, settings.Lanes),
		sandboxed:  uint64(flag(settings.Sandboxed)),
	})
}

func (d *driver) Devices(_ context.Context, settings hal.Settings) ([]hal.Listing, error) {
	var a arguments
	defer a.release()
	out := &cListings{size: sizeOf[cListings]()}
	if err := call("list", d.table.list, d.pinSettings(&a, settings), pin(&a, out)); err != nil {
		return nil, err
	}
	if out.count == 0 {
		return nil, hal.Errorf(hal.Unavailable, "the driver lists no device, and does not say why")
	}
	r := &reader{subject: "ireerun_listings"}
	var listings []hal.Listing
	for _, item := range out.items[:r.count("count", uint64(out.count), maxListings)] {
		listings = append(listings, hal.Listing{Path: dylib.Text(item.path[:]), Name: dylib.Text(item.name[:])})
	}
	return listings, r.err
}

// Needs implements [hal.Confinable]. Open refuses a sandbox for a library that does not.
func (d *driver) Needs(settings hal.Settings) hal.Needs {
	if d.table.needs == 0 {
		d.badNeeds = hal.Errorf(hal.FailedPrecondition,
			"%s does not declare what it needs in a sandbox; its author can set ireerun_driver.needs", d.info.Name)
		return hal.Needs{}
	}
	var a arguments
	defer a.release()
	out := &cNeeds{size: sizeOf[cNeeds]()}
	d.table.needs.Call(d.pinSettings(&a, settings), pin(&a, out))
	r := &reader{subject: "ireerun_needs"}
	needs := hal.Needs{
		Libraries: r.list("libraries", out.libraries),
		Read:      r.list("read", out.read),
		Write:     r.list("write", out.write),
		Calls:     r.list("calls", out.calls),
		StackSize: r.bytes("stack_size", out.stackSize),
		Memory:    r.bytes("memory", out.memory),
	}
	d.badNeeds = r.err
	return needs
}

func (d *driver) Open(_ context.Context, settings hal.Settings) (hal.Device, error) {
	if settings.Sandboxed && d.badNeeds != nil {
		return nil, d.badNeeds
	}
	if strings.ContainsRune(settings.Path, 0) {
		return nil, hal.Errorf(hal.NotFound, "there is no device %q", settings.Path) // C would see only the start.
	}
	var a arguments
	defer a.release()
	opened := &device{lanes: settings.Lanes}
	opened.table.size = sizeOf[cDevice]()
	if err := call("open", d.table.open, d.pinSettings(&a, settings), pin(&a, &opened.table)); err != nil {
		return nil, err
	}
	if err := opened.readTable(); err != nil {
		opened.Close()
		return nil, err
	}
	return opened.withAbilities(), nil
}
