package tablecopy

import (
	"strings"
	"testing"
)

func parseOne(properties string) (entity, error) {
	entities, err := parseEntities([]byte(`{"odata.metadata":"x","value":[{"odata.etag":"e","PartitionKey":"p","RowKey":"r",` + properties + `}]}`))
	if err != nil {
		return entity{}, err
	}
	return entities[0], nil
}

func TestEachValueHasOneSpelling(t *testing.T) {
	for want, spellings := range map[string][]string{
		`"V@odata.type":"Edm.Double","V":5.0`:                            {`"V":5.0`, `"V":5E0`, `"V":"5","V@odata.type":"Edm.Double"`},
		`"V@odata.type":"Edm.Double","V":3e+09`:                          {`"V":3000000000`, `"V":3.0E+09`},
		`"V@odata.type":"Edm.Double","V":1.2345678901234568e+18`:         {`"V":1234567890123456800`, `"V":1234567890123456768,"V@odata.type":"Edm.Double"`},
		`"V":"1234567890123456789"`:                                      {`"V":"1234567890123456789"`},
		`"V@odata.type":"Edm.Double","V":0.0`:                            {`"V":-0.0`},
		`"V@odata.type":"Edm.Double","V":"-Infinity"`:                    {`"V@odata.type":"Edm.Double","V":"-INF"`},
		`"V@odata.type":"Edm.Int64","V":"9007199254740993"`:              {`"V":9007199254740993,"V@odata.type":"Edm.Int64"`},
		`"V@odata.type":"Edm.DateTime","V":"2020-01-02T03:04:00Z"`:       {`"V@odata.type":"Edm.DateTime","V":"2020-01-02T04:04+01:00"`},
		`"V@odata.type":"Edm.DateTime","V":"2020-01-02T03:04:05.00001Z"`: {`"V@odata.type":"Edm.DateTime","V":"2020-01-02T03:04:05.0000100Z"`},
		`"V@odata.type":"Edm.Single","V":0.1`:                            {`"V@odata.type":"Edm.Single","V":"0.100000001"`},
		`"V@odata.type":"Edm.Decimal","V":"9007199254740993.10"`:         {`"V@odata.type":"Edm.Decimal","V":9007199254740993.10`},
		`"V":5,"W":true`:                 {`"V@odata.type":"Edm.Int32","V":"5","Gone":null,"W":true,"Timestamp":"2020-01-02T03:04:05Z"`},
		`"\u00e9":"\ud83d\ude00/\u2028"`: {`"\u00e9":"\ud83d\ude00\/` + "\u2028" + `"`},
	} {
		for _, spelling := range spellings {
			if e, err := parseOne(spelling); err != nil || string(e.body) != `{"PartitionKey":"p","RowKey":"r",`+want+`}` {
				t.Errorf("%s became %s, with %v; want %s", spelling, e.body, err, want)
			}
		}
	}
}

func TestWhatCannotBeCopiedExactlyIsRefusedByName(t *testing.T) {
	for properties, want := range map[string]string{
		`"V":"1","V@odata.type":"Edm.Time"`:         `its type, "Edm.Time", is unknown`,
		`"V":3000000000,"V@odata.type":"Edm.Int32"`: "not a valid Edm.Int32",
		`"V":1234567890123456789`:                   "make it an Edm.Int64",
		`"V":1e999`:                                 "not a valid Edm.Double",
		`"V":"\ud83d"`:                              "not valid Unicode",
		"\"V\":\"\xff\"":                            "not a valid Edm.String",
		`"V":[1]`:                                   "an object or an array",
	} {
		_, err := parseOne(properties)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), `RowKey "r": the property "V"`) {
			t.Errorf("%s gave %v, want %q", properties, err, want)
		}
	}
}

func TestAnAnswerThatIsNoWholeListIsNotAnEmptyTable(t *testing.T) {
	for _, answer := range []string{``, `{}`, `<html>`, `{"value":null}`, `{"value":[`, `{"value":[{"odata.etag":"e","RowKey":"r"}]}`} {
		if entities, err := parseEntities([]byte(answer)); err == nil {
			t.Errorf("%q was read as %v", answer, entities)
		}
		if entities, err := parseKeys([]byte(answer), false); err == nil {
			t.Errorf("%q was read as the keys %v", answer, entities)
		}
	}
}
