// Package vector has the steps from which formats and schemes put their own decoders together:
// unpacking codes, looking them up, and scaling. Each gives the same bits on every processor.
package vector

//go:generate go run -C ../../../internal/kernelgen ./vector -pkg vector -out ../../formats/internal/vector/vector_amd64.s -stubs ../../formats/internal/vector/vector_amd64.go

import (
	"modelfs/internal/cpulevel"
	"modelfs/internal/recast"
	"modelfs/internal/x86float"
)

// kernelStep is how many values the kernels of [Scale] and [AddScaled] take at a time.
const kernelStep = 32

var (
	scaleKernels     cpulevel.Table[func(values []float32, factor float32)]
	addScaledKernels cpulevel.Table[func(values []float32, codes []byte, factor float32)]
)

// Scale multiplies values by factor in place, with one rounding.
func Scale(values []float32, factor float32) {
	if run := scaleKernels[cpulevel.Current()]; run != nil {
		done := len(values) &^ (kernelStep - 1)
		run(recast.Unescaped(values[:done]), factor)
		values = values[done:]
	}
	for i, v := range values {
		values[i] = x86float.Product(v, factor)
	}
}

// Divide divides values by divisor in place.
func Divide(values []float32, divisor float32) {
	for i, v := range values {
		values[i] = x86float.WithNaN(v/divisor, v, divisor)
	}
}

// AddScaled adds to each value its signed byte of codes times factor. The product is rounded to
// float32 before the sum is.
func AddScaled(values []float32, codes []byte, factor float32) {
	codes = codes[:len(values)]
	if run := addScaledKernels[cpulevel.Current()]; run != nil {
		done := len(values) &^ (kernelStep - 1)
		run(values[:done], codes[:done], factor)
		values, codes = values[done:], codes[done:]
	}
	for i, code := range codes {
		level := float32(int8(code))
		// The conversion keeps the compiler from fusing the two operations.
		sum := values[i] + float32(level*factor)
		if x86float.IsNaN(sum) {
			sum = x86float.Difference(values[i], x86float.Negated(x86float.Product(level, factor)))
		}
		values[i] = sum
	}
}
