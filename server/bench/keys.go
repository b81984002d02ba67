package bench

import (
	"math"
	"math/rand/v2"
	"sync"
)

// Keys is how a workload chooses among entities or partitions.
type Keys string

const (
	Uniform Keys = "uniform"
	// Zipfian makes a few keys far more popular than the rest, with YCSB's skew.
	Zipfian Keys = "zipfian"
)

const (
	skew = 0.99
	// scatter is a prime above MaxEntities, so multiplying by it permutes any range of keys.
	scatter = 2654435761
)

// chooser picks a number below n. Its zipfian method is from Gray and others, "Quickly Generating Billion-Record
// Synthetic Databases", as YCSB's is. The standard library's cannot do a skew below 1.
type chooser struct {
	n                int
	zipfian          bool
	zeta, zeta2, eta float64
}

func newChooser(keys Keys, n int) chooser {
	c := chooser{n: n, zipfian: keys == Zipfian}
	if c.zipfian {
		c.zeta, c.zeta2 = zeta(n), zeta(2)
		c.eta = (1 - math.Pow(2/float64(n), 1-skew)) / (1 - c.zeta2/c.zeta)
	}
	return c
}

// zeta is the sum of the first n weights. Past the first thousand, an integral is as good.
func zeta(n int) (sum float64) {
	exact := min(n, 1000)
	for i := range exact {
		sum += math.Pow(float64(i+1), -skew)
	}
	return sum + (math.Pow(float64(n)+0.5, 1-skew)-math.Pow(float64(exact)+0.5, 1-skew))/(1-skew)
}

// rank picks with the most popular number being 0.
func (c chooser) rank(random *rand.Rand) int {
	if !c.zipfian {
		return random.IntN(c.n)
	}
	switch u := random.Float64(); {
	case u*c.zeta < 1:
		return 0
	case u*c.zeta < c.zeta2:
		return min(1, c.n-1)
	default:
		return min(int(float64(c.n)*math.Pow(c.eta*u-c.eta+1, 1/(1-skew))), c.n-1)
	}
}

// pick picks with the popular numbers far apart.
func (c chooser) pick(random *rand.Rand) int {
	return int(uint64(c.rank(random)) * scatter % uint64(c.n))
}

// recent holds the latest acknowledged inserts.
type recent struct {
	mu      sync.Mutex
	records []record
	count   int
}

const maxRecent = 100_000

func (r *recent) add(latest record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.count < maxRecent {
		r.records = append(r.records, latest)
	}
	r.records[r.count%maxRecent] = latest
	r.count++
}

// at returns the insert that is age inserts older than the latest, if it is still held.
func (r *recent) at(age int) (record, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if age >= len(r.records) {
		return record{}, false
	}
	return r.records[(r.count-1-age)%maxRecent], true
}
