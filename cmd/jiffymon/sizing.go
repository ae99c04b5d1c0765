package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"jiffymon/internal/config"
	"jiffymon/internal/ledger"
	"jiffymon/internal/usage"
	"jiffymon/internal/view/top"
	"jiffymon/metric"
)

// This file has what advise and report share.

func riskType() config.Type[float64] {
	return config.Type[float64]{
		Name: "percent", Accepts: "a percentage with its sign, from 0.01% to 50%",
		Format: func(percent float64) string { return fmt.Sprint(percent, "%") },
		Parse: func(text string) (float64, error) {
			number, hasSign := strings.CutSuffix(strings.TrimSpace(text), "%")
			if percent, _ := strconv.ParseFloat(strings.TrimSpace(number), 64); hasSign && percent >= 0.01 && percent <= 50 {
				return percent, nil
			}
			return 0, config.ErrRefused
		},
	}
}

func declareSizing(flags *pflag.FlagSet, riskPercent *float64, p *usage.Prices) {
	config.Var(flags, riskPercent, "risk", 1, riskType(), "how often a workload's size may be too small")
	price := config.Float(0, 1e9)
	config.Var(flags, &p.CoreHour, "price-core-hour", 0, price, "price of a core for an hour, or under YARN of a vcore")
	config.Var(flags, &p.GiBHour, "price-gib-hour", 0, price, "price of a GiB of memory for an hour")
	config.Var(flags, &p.GPUHour, "price-gpu-hour", 0, price, "price of a GPU for an hour")
	config.Var(flags, &p.Currency, "currency", "", config.Text().OrEmpty(), "name of the currency of those prices")
}

func recordsIn(app *app, dir string) usage.Records {
	return func(visit func(*metric.Record) error) error { return ledger.Read(dir, app.Log, visit) }
}

func usageIn(app *app, dir string) usage.Source {
	return usage.OfNode(usage.InDir(dir, app.Log), recordsIn(app, dir))
}

// usageAt returns the summaries of an agent or a hub.
func usageAt(ctx context.Context, remote *top.Remote) usage.Source {
	return func(q usage.Query, visit func(*usage.Entry) error) (usage.Coverage, error) {
		body, err := remote.Stream(ctx, "usage", q.Values())
		if err != nil {
			return usage.Coverage{}, err
		}
		defer body.Close()
		return usage.Read(body, visit)
	}
}
