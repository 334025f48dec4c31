package channels

import "slices"

// A Channel is a configured channel with its adapter.
type Channel struct {
	Config
	Adapter
}

// A Pool is the channels of one config, in its order.
type Pool []*Channel

// Named returns a channel, or nil if the config no longer has it.
func (p Pool) Named(name string) *Channel {
	if i := slices.IndexFunc(p, func(c *Channel) bool { return c.Name == name }); i >= 0 {
		return p[i]
	}
	return nil
}

// Choose returns the first channel that takes a method and a currency and has not been tried, or nil.
func (p Pool) Choose(method, currency string, tried []string) *Channel {
	for _, c := range p {
		if slices.Contains(c.Methods, method) && slices.Contains(c.Currencies, currency) && !slices.Contains(tried, c.Name) {
			return c
		}
	}
	return nil
}

// Methods returns, in order of name, the methods that some channel takes in a currency.
func (p Pool) Methods(currency string) (methods []string) {
	for _, c := range p {
		if slices.Contains(c.Currencies, currency) {
			methods = append(methods, c.Methods...)
		}
	}
	slices.Sort(methods)
	return slices.Compact(methods)
}
