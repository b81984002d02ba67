package router

import (
	"bytes"
	"net/url"
	"testing"
	"unicode/utf8"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/keytext"
)

func FuzzTokenRoundTrip(f *testing.F) {
	f.Add("", "")
	f.Add("größe~1.", "🚂\x00")
	f.Fuzz(func(t *testing.T, partitionKey, rowKey string) {
		if !utf8.ValidString(partitionKey) || !utf8.ValidString(rowKey) {
			return
		}
		want := keys.Position(partitionKey, rowKey)
		token, err := tokenAt(want)
		if text := token.String(); err != nil || token.PartitionKey == "" || token.RowKey == "" || url.QueryEscape(text) != text {
			t.Fatalf("the token is %q, %v", text, err)
		}
		if got, err := ParseToken(token.String()).position(); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%x came back as %x, %v", want, got, err)
		}
	})
}

func FuzzForgedTokenStaysWithinItsLimits(f *testing.F) {
	for _, seed := range []string{"", "1.YQ~1.", "1.eg", "~1.YQ", "1._w~1.", "1.AAE~1.AAE", "2.YQ~1.YQ"} {
		f.Add(seed)
	}
	allowed := keys.Span{Start: keys.Position("b", "5"), End: keys.After(keytext.Partition("d"))}
	f.Fuzz(func(t *testing.T, text string) {
		plan, err := Query{Token: ParseToken(text), Within: &allowed}.plan(entity.Rules{})
		if err != nil && !errcode.Is(err, errcode.InvalidInput) {
			t.Fatal(err)
		}
		for _, span := range plan.positions {
			if !allowed.Contains(span.Start) || bytes.Compare(span.End, allowed.End) > 0 {
				t.Fatalf("token %q reaches %x", text, span)
			}
		}
	})
}
