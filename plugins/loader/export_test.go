package loader

import (
	"strings"

	"github.com/ireerun/ireerun/core/hal"
)

// Mirrors has a value of the Go type that stands for each struct of the header.
var Mirrors = map[string]any{
	"ireerun_error":      cError{},
	"ireerun_range":      cRange{},
	"ireerun_command":    cCommand{},
	"ireerun_submission": cSubmission{},
	"ireerun_lane":       hal.Lane{},
	"ireerun_source":     cSource{},
	"ireerun_executable": cExecutable{},
	"ireerun_export":     cExport{},
	"ireerun_query":      cQuery{},
	"ireerun_limits":     cLimits{},
	"ireerun_device":     cDevice{},
	"ireerun_option":     cOption{},
	"ireerun_settings":   cSettings{},
	"ireerun_listing":    cListing{},
	"ireerun_listings":   cListings{},
	"ireerun_needs":      cNeeds{},
	"ireerun_driver":     cDriver{},
}

// Constants returns the number that the loader takes each constant of the header to be.
func Constants() map[string]int {
	constants := map[string]int{
		"VERSION":      version,
		"MAX_LISTINGS": maxListings,
		"MAX_LANES":    hal.MaxLanes,
		"STREAM_DEPTH": streamDepth,
		"OK":           codeOK,
		"DECLINED":     codeDeclined,
		"BARRIER":      kindBarrier,
		"FILL":         kindFill,
		"COPY":         kindCopy,
		"DISPATCH":     kindDispatch,
	}
	for _, code := range errorCodes {
		constants[code.Error()] = int(code)
	}
	for number, kind := range optionKinds {
		constants["OPTION_"+strings.ToUpper(string(kind))] = number
	}
	return constants
}
