package grouped_test

import (
	"testing"

	"modelfs/internal/cpulevel"
	"modelfs/internal/modeltest"
)

func TestFixtures(t *testing.T) {
	for level := range cpulevel.Each() {
		t.Run(level.String(), modeltest.CheckFixtures)
	}
}
