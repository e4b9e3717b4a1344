package cpu

// Kernel is Go code that runs in place of the exports which a native executable offers under its name.
// The guide is docs/kernels.md.
type Kernel struct {
	// Name is lower-case letters and digits, with single underscores between them. It takes the exports offer_NAME and
	// offer_NAME__LABEL. Stored modules rely on what a name means, so give it a version: "matmul_v1".
	Name string
	// Plan checks one dispatch, and divides it into parts. It may be called before earlier commands have run, and its
	// plan may be run again for the same constants and bindings. So it must not read or write what the bindings hold.
	// Its error fails the dispatch.
	Plan func(offer Offer) (Plan, error)
}

// Offer is a dispatch that a [Kernel] takes over. It comes from the module, so none of it can be trusted.
// Its slices are valid in Plan, and whenever that plan runs.
type Offer struct {
	Constants []uint32
	// Bindings are the bytes themselves. Those of a constant are mapped read-only.
	Bindings [][]byte
	// Workers is how many parts can run at once.
	Workers int
}

// Plan is a checked dispatch. It takes the place of the export's own grid.
type Plan struct {
	// Parts can run in any order, and at once. A worker mostly takes neighbouring ones. There may be none.
	// Cancelled work stops between two parts, so each should take no more than milliseconds.
	Parts int
	// Scratch is how many bytes Run needs for itself.
	Scratch int
	// Run runs one part. Its scratch is aligned to a page, and may hold anything. An error or a panic fails the dispatch.
	Run func(part int, scratch []byte) error
}
