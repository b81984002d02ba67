package console

import (
	"strings"
	"testing"
)

func TestAWholeNumberIsRoundedOnlyOnRequest(t *testing.T) {
	if _, err := parseProperties([]property{{"ID", "Double", "1234567890123456789"}}); err == nil || !strings.Contains(err.Error(), "Edm.Int64") {
		t.Errorf("got %v, want a refusal that names Edm.Int64", err)
	}
	if _, err := parseProperties([]property{
		{"A", "Double", "1234567890123456789.0"}, {"B", "Double", "9007199254740992"}, {"C", "Int64", "1234567890123456789"},
	}); err != nil {
		t.Error(err)
	}
}
