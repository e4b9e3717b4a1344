package simd

// The generator reads this file, so it imports nothing. A uintptr is an address, and strides and steps count bytes.

const (
	// TileRows is how many rows of a [Product] are summed in registers at once.
	TileRows = 6
	// StripColumns is the most columns of a [Product], and the width of a strip of packed weights.
	StripColumns = 64
)

// Product multiplies rows that may lie anywhere by a strip of columns. A step is 4 bytes of a row and of each column:
// one float, or four bytes whose products are summed. The result is floats, whichever the operands are.
type Product struct {
	Rows, Columns int
	// Starts is a table of addresses: for each tile, for each of its runs, where each of its TileRows rows starts.
	// Offset is added to each.
	Starts     uintptr
	TileStride int
	Offset     int
	// Each row has Runs runs of Steps steps, which lie LeftStep apart. Either may be 0.
	Runs, Steps, LeftStep int
	// Right has the columns' steps side by side, in whole vectors, and goes on from one run to the next.
	Right     uintptr
	RightStep int
	// Ahead is prefetched, and moves on by AheadStep with each step of each tile.
	Ahead     uintptr
	AheadStep int
	// Sums of bytes are first corrected, by ColumnTerms and by ColumnZeros times RowTerms if that is set, which are all
	// int32. They are then multiplied by Scales.
	ColumnTerms, ColumnZeros, RowTerms, Scales uintptr
	// Bias has a float for each column, in whole vectors, and Addend one for each result. Either may be 0.
	Bias, Addend uintptr
	Out          uintptr
	// OutStride is also the addend's.
	OutStride int
	// The results are clamped to these last. NaN stays.
	Low, High float32
}

// Block is rows of floats that are changed in place.
type Block struct {
	Start                 uintptr
	Rows, Columns, Stride int
	// Slope is the parameter of an activation that has one.
	Slope float32
	// Factors has one for each column, for ScaleColumns.
	Factors uintptr
}

// Scores is attention's scores for some keys, each a row of StripColumns floats with a column for each query.
// Each becomes its exponential, less the greatest of its column so far. Columns count in whole vectors.
type Scores struct {
	Start         uintptr
	Keys, Columns int
	// Greatest and Sums are those of the earlier keys, and are brought up to date.
	Greatest, Sums uintptr
	// Decay gets the factors by which the earlier keys' exponentials shrink.
	Decay uintptr
}

// Row is one row of a layer normalization.
type Row struct {
	In, Out, Scale, Bias uintptr
	Count                int
	// Share is 1 over Count. MeanShare is the same, or 0 if the mean is not to be taken away.
	Share, MeanShare, Epsilon float32
}

// Window applies the same taps to each channel of a line of pixels.
type Window struct {
	Pixels, Channels int
	In               uintptr
	InStride         int
	// Taps has two ints for each: its offsets from a pixel's place in In, and from Weights.
	Taps          uintptr
	TapCount      int
	Weights, Bias uintptr
	Out           uintptr
	Low, High     float32
}

// Corners is four neighbouring pixels, which are blended into one.
type Corners struct {
	// Upper and Lower are those on the left, and Right is the offset of the others.
	Upper, Lower uintptr
	Right        int
	Out          uintptr
	Channels     int
	// Across and Down are the shares of the right and of the lower pixels.
	Across, Down float32
}

// Transform takes one tile of an image to Winograd's domain, or back. Channels is a multiple of 16.
type Transform struct {
	Channels int
	// Pixels is a table with the address of each of the tile's pixels, row by row.
	Pixels uintptr
	// Points has the channels of each point of the transformed tile, PointStride apart.
	Points      uintptr
	PointStride int
	// These are for the way back. Addends is a table like Pixels, or 0.
	Bias, Addends uintptr
	Low, High     float32
}

// Values is floats to measure or to quantize. Count is a multiple of 16.
type Values struct {
	In    uintptr
	Count int
	// Out gets the least and the greatest of the floats and 0, or else a byte for each float.
	Out         uintptr
	Scale, Zero float32
}
