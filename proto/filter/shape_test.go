package filter

import "testing"

func TestShapeKeepsNoConstant(t *testing.T) {
	for text, want := range map[string]string{
		"": "",
		"PartitionKey eq 'it''s' and(Age gt -4L or not Adult)": "PartitionKey eq ? and (Age gt ? or not Adult)",
		"1.5 lt Price\nand Sold eq true":                       "? lt Price and Sold eq ?",
		"Name eq'a) or b' or Photo eq X'00ff'":                 "Name eq ? or Photo eq ?",
		"Born ge datetime'2001-02-03T04:05:06Z'":               "Born ge ?",
		"Id eq guid'c9da6455-213d-42c9-9a79-3e9149a57833'":     "Id eq ?",
		"Name eq unquoted":                                     "",
		"Name eq 'unclosed":                                    "",
	} {
		if got := Shape(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
