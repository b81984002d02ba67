package oidc

import (
	"context"
	"encoding/json"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"trestle/proto/wait"
)

const (
	// refreshInterval bounds the life of a key that the issuer has withdrawn, and maxKeyAge does while the issuer is down.
	refreshInterval = 5 * time.Minute
	maxKeyAge       = 7 * 24 * time.Hour
	// Anyone can cause a fetch, with a token that no key has signed. After a burst they get one in each fetchSpacing.
	fetchSpacing, fetchBurst = 5 * time.Second, 3
	// So many tokens may wait so long for a fetch that is under way.
	maxWaiting, maxWait = 64, 2 * time.Second
)

// Store keeps the issuer's keys for a node that restarts while the issuer is down.
type Store interface {
	IssuerKeys() json.RawMessage
	SetIssuerKeys(json.RawMessage) error
}

// keySet is the issuer's keys with the tokens that they have verified. It is replaced whenever the keys change,
// so no token outlives its key in the cache.
type keySet struct {
	keys     []jose.JSONWebKey
	verified cache
}

func (s *keySet) has(id string) bool {
	return slices.ContainsFunc(s.keys, func(key jose.JSONWebKey) bool { return key.KeyID == id })
}

type storedKeys struct {
	Issuer  string            `json:"issuer"`
	Fetched time.Time         `json:"fetched"`
	Keys    []jose.JSONWebKey `json:"keys"`
}

// keyring follows the issuer's keys. Only run fetches them, so no request that has a known key waits for the issuer.
type keyring struct {
	issuer   string
	fetch    func(context.Context) ([]jose.JSONWebKey, error)
	store    Store
	logger   *slog.Logger
	failures prometheus.Counter
	limiter  *rate.Limiter
	wanted   chan struct{}
	// current is nil while there are no keys to go by.
	current atomic.Pointer[keySet]
	// loggedCause is run's alone.
	loggedCause string

	mu sync.Mutex
	// fetched is when the issuer was asked for the keys that it last gave, or else when the node started.
	fetched time.Time
	failing bool
	// underWay is closed when a fetch that has begun, or is about to, ends. It is nil if there is none.
	underWay chan struct{}
	waiting  int
}

func newKeyring(cfg Config, store Store, metrics prometheus.Registerer, logger *slog.Logger) *keyring {
	k := &keyring{
		issuer: cfg.Issuer, fetch: cfg.fetchKeys, store: store, logger: logger.With("issuer", cfg.Issuer), fetched: time.Now(),
		limiter: rate.NewLimiter(rate.Every(fetchSpacing), fetchBurst), wanted: make(chan struct{}, 1), underWay: make(chan struct{}),
	}
	with := promauto.With(metrics)
	k.failures = with.NewCounter(prometheus.CounterOpts{Name: "trestle_oidc_fetch_failures_total", Help: "Fetches of the issuer's keys that failed."})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "trestle_oidc_keys", Help: "The issuer's keys that the node has. With 0 it takes no token."}, func() float64 {
		if set := k.current.Load(); set != nil {
			return float64(len(set.keys))
		}
		return 0
	})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "trestle_oidc_keys_age_seconds", Help: "The time since the issuer last gave its keys."}, func() float64 {
		return k.age().Seconds()
	})
	return k
}

func (k *keyring) age() time.Duration {
	k.mu.Lock()
	defer k.mu.Unlock()
	return time.Since(k.fetched)
}

func (k *keyring) areOlderThan(t time.Time) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.fetched.Before(t)
}

func (k *keyring) isFailing() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.failing
}

func (k *keyring) run(ctx context.Context) {
	retry := wait.Backoff{First: time.Second, Longest: 30 * time.Second, Jitter: 0.2}
	for k.limiter.Wait(ctx) == nil {
		pause := refreshInterval
		if k.refresh(ctx) {
			retry.Reset()
		} else {
			pause = retry.Next()
		}
		select {
		case <-time.After(pause):
		case <-k.wanted:
		case <-ctx.Done():
		}
	}
}

// hurry asks for a fetch, on behalf of a token that no known key has signed. It waits only for one that can begin at once.
func (k *keyring) hurry(ctx context.Context) {
	k.mu.Lock()
	if k.underWay == nil && k.limiter.Tokens() >= 1 {
		k.underWay = make(chan struct{})
	}
	// A fetch that is under way may have been answered before the key was published, so another follows it.
	select {
	case k.wanted <- struct{}{}:
	default:
	}
	done := k.underWay
	if done == nil || k.failing || k.waiting == maxWaiting {
		k.mu.Unlock()
		return
	}
	k.waiting++
	k.mu.Unlock()
	select {
	case <-done:
	case <-time.After(maxWait):
	case <-ctx.Done():
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.waiting--
}

func (k *keyring) refresh(ctx context.Context) (succeeded bool) {
	k.mu.Lock()
	if k.underWay == nil {
		k.underWay = make(chan struct{})
	}
	k.mu.Unlock()
	asked := time.Now()
	keys, err := k.fetch(ctx)
	if err == nil {
		k.adopt(keys, asked)
	} else if ctx.Err() == nil {
		k.failed(err)
	}
	k.mu.Lock()
	if k.failing && err == nil {
		k.logger.Info("the issuer gives its keys again")
	}
	close(k.underWay)
	k.underWay, k.failing = nil, err != nil
	k.mu.Unlock()
	if err == nil {
		k.save(keys)
	}
	return err == nil
}

func (k *keyring) adopt(keys []jose.JSONWebKey, fetched time.Time) {
	if before := k.current.Load(); before == nil || !reflect.DeepEqual(before.keys, keys) {
		k.current.Store(&keySet{keys: keys})
		k.logger.Info("took the issuer's keys", "keys", len(keys))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.fetched = fetched
}

func (k *keyring) failed(cause error) {
	if k.failures.Inc(); !k.isFailing() || cause.Error() != k.loggedCause {
		k.loggedCause = cause.Error()
		k.logger.Warn("cannot fetch the issuer's keys, so any from before stay in use", "error", cause)
	}
	k.load()
	if k.age() > maxKeyAge && k.current.Swap(nil) != nil {
		k.logger.Error("the issuer's keys are too old to trust, so no token is taken until it answers", "error", cause)
	}
}

// load comes only after a failure, since the issuer may have withdrawn a key while the node was down.
func (k *keyring) load() {
	var stored storedKeys
	if k.current.Load() == nil && json.Unmarshal(k.store.IssuerKeys(), &stored) == nil && stored.Issuer == k.issuer && time.Since(stored.Fetched) < maxKeyAge {
		k.adopt(stored.Keys, stored.Fetched)
	}
}

func (k *keyring) save(keys []jose.JSONWebKey) {
	encoded, err := json.Marshal(storedKeys{k.issuer, time.Now(), keys})
	if err == nil {
		err = k.store.SetIssuerKeys(encoded)
	}
	if err != nil {
		k.logger.Warn("cannot store the issuer's keys", "error", err)
	}
}
