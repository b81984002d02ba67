package bench

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestEntitiesHaveTheirSizeAndDoNotCompress(t *testing.T) {
	for _, size := range []int{MinEntitySize, DefaultEntitySize, MaxEntitySize} {
		var plain, packed bytes.Buffer
		for n := 0; plain.Len() < 1<<20; n++ {
			row := Dataset{size, 10}.Row(n)
			azure := 4 + 2*len(row.Partition+row.Row) + 4*8 + 2*len("BucketVersionLabelPayload") + 4 + 4 + 4 + 2*len(row.Label) + 4 + len(row.Payload)
			if azure < size || azure > size+2 || base64.StdEncoding.EncodeToString(row.Payload) != string(row.PayloadBase64) {
				t.Fatalf("entity %d takes %d bytes, want %d and one payload in both forms", n, azure, size)
			}
			plain.Write(row.Payload)
		}
		compressor, _ := flate.NewWriter(&packed, flate.DefaultCompression)
		_, _ = compressor.Write(plain.Bytes())
		if _ = compressor.Close(); packed.Len() < plain.Len()*98/100 {
			t.Errorf("entities of %d bytes shrink from %d to %d", size, plain.Len(), packed.Len())
		}
	}
}

func TestZipfianKeys(t *testing.T) {
	const n, draws = 10_000, 200_000
	counts, c, random := make([]int, n), newChooser(Zipfian, n), rand.New(rand.NewPCG(1, 2))
	for range draws {
		counts[c.pick(random)]++
	}
	slices.Sort(counts)
	slices.Reverse(counts)
	total, weights := 0.0, make([]float64, n)
	for i := range weights {
		weights[i] = math.Pow(float64(i+1), -0.99)
		total += weights[i]
	}
	got, want := 0.0, 0.0
	for i := range 1000 {
		if got, want = got+float64(counts[i])/draws, want+weights[i]/total; math.Abs(got-want) > 0.03 {
			t.Fatalf("the top %d keys have a share of %.3f, want %.3f", i+1, got, want)
		}
	}
}

func TestBadConfigsAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"no workload":     func(c *Config) { c.Workload = "ycsb-g" },
		"keys must":       func(c *Config) { c.Keys = "latest" },
		"rate must":       func(c *Config) { c.Rate = math.NaN() },
		"duration must":   func(c *Config) { c.Duration = 0 },
		"clients must":    func(c *Config) { c.Clients = 0 },
		"partitions must": func(c *Config) { c.Partitions = -1 },
		"size in bytes":   func(c *Config) { c.EntitySize = 255 },
		"at least one":    func(c *Config) { c.Workload, c.Preload = "read", 0 },
		"for each of its": func(c *Config) { c.Workload, c.Preload = "update", 1 },
		"4 MiB":           func(c *Config) { c.Workload, c.EntitySize = "batch", 32<<10 },
	} {
		c := Config{Plan{Workload: "insert", Clients: 2, Duration: time.Second}, Dataset{EntitySize: 1024}, 10}
		if spoil(&c); c.Complete() == nil || !strings.Contains(c.Complete().Error(), want) {
			t.Errorf("got %v, want an error with %q", c.Complete(), want)
		}
	}
}

func TestConnectionStrings(t *testing.T) {
	for text, want := range map[string]string{
		"UseDevelopmentStorage=true":                                     "http://127.0.0.1:10002/devstoreaccount1",
		"AccountName=a;AccountKey=AA==;EndpointSuffix=example.test":      "https://a.table.example.test",
		"tableendpoint = https://h.test/a/;SharedAccessSignature=?sig=x": "https://h.test/a",
		"AccountName=a;AccountKey=AA==":                                  "refused",
		"AccountName=a;AccountKey=?;TableEndpoint=http://h.test":         "refused",
	} {
		got := "refused"
		if store, err := OpenREST(text, "T", nil); err == nil {
			got = store.(*restStore).account.TableEndpoint
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func FuzzReadRows(f *testing.F) {
	f.Add(append(appendRow([]byte(`{"odata.metadata":"\"\\","value":[`), Dataset{MinEntitySize, 1}.Row(0)), "]}"...))
	f.Fuzz(func(t *testing.T, body []byte) {
		if count, _ := readRows(body, new(Row), func(*Row) error { return nil }); count > bytes.Count(body, []byte("}")) {
			t.Errorf("read %d rows from %q", count, body)
		}
	})
}
