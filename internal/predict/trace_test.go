package predict

import (
	"compress/gzip"
	"encoding/csv"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"
)

var trace = flag.String("samples", "", "gzipped CSV, with the six columns of advise --input in order, for BenchmarkTrace")

// BenchmarkTrace makes nodes of 20 workloads each, and scores the predictions from the eighth
// day on. It reports how far they are below Koordinator's rule, at the risk at which they are
// exceeded as often as that.
func BenchmarkTrace(b *testing.B) {
	if *trace == "" {
		b.Skip("needs -samples")
	}
	workloads := readTrace(b)
	for r, rule := range []koordinator{{"cpu", 0.95, slotsPerDay / 2, 0.025}, {"memory", 0.98, slotsPerDay, 5 << 20}} {
		for seed := range uint64(4) {
			b.Run(fmt.Sprint(rule.resource, "/seed=", seed), func(b *testing.B) {
				nodes := group(workloads[r], seed)
				theirRate, theirSize := score(nodes, rule.predict)
				var rates, sizes []float64
				for _, risk := range []float64{0.01, 0.02, 0.03, 0.05, 0.08, 0.15, 0.3} {
					rate, size := score(nodes, ours(risk))
					if rates, sizes = append(rates, rate), append(sizes, size); slices.Contains([]float64{0.01, 0.02, 0.05}, risk) {
						b.ReportMetric(100*rate, fmt.Sprintf("%%exceeded@%g", 100*risk))
					}
				}
				at, _ := slices.BinarySearch(rates, theirRate)
				at = min(max(at, 1), len(rates)-1)
				size := sizes[at-1] + (sizes[at]-sizes[at-1])*(theirRate-rates[at-1])/(rates[at]-rates[at-1])
				b.ReportMetric(100*theirRate, "%exceeded-koordinator")
				b.ReportMetric(100*(1-size/theirSize), "%below-koordinator")
			})
		}
	}
}

// readTrace returns each workload's use in each slot, capped at its reservation, of CPU and of memory.
func readTrace(b *testing.B) (use [2][][]float64) {
	file, err := os.Open(*trace)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		b.Fatal(err)
	}
	rows, index := csv.NewReader(unzipped), map[string]int{}
	var first time.Time
	for row, err := rows.Read(); err == nil; row, err = rows.Read() {
		at, err := time.Parse(time.RFC3339, row[0])
		if err != nil {
			continue // the header
		} else if first.IsZero() {
			first = at
		}
		if _, known := index[row[1]]; !known {
			index[row[1]], use[0], use[1] = len(index), append(use[0], nil), append(use[1], nil)
		}
		for r, slot := 0, int(at.Sub(first).Seconds()/slotSeconds); r < 2 && slot >= 0; r++ {
			used, _ := strconv.ParseFloat(row[2+r], 64)
			reserved, _ := strconv.ParseFloat(row[4+r], 64)
			series := &use[r][index[row[1]]]
			*series = append(*series, make([]float64, max(0, slot+1-len(*series)))...)
			(*series)[slot] = min(used, reserved)
		}
	}
	return use
}

// group sums workloads in the order of the file, or with a seed other than 0 at random.
func group(workloads [][]float64, seed uint64) (nodes [][]float64) {
	if workloads = slices.Clone(workloads); seed > 0 {
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(workloads), func(i, j int) { workloads[i], workloads[j] = workloads[j], workloads[i] })
	}
	for members := range slices.Chunk(workloads[:len(workloads)/20*20], 20) {
		var sum []float64
		for _, w := range members {
			sum = append(sum, make([]float64, max(0, len(w)-len(sum)))...)
			for i, use := range w {
				sum[i] += use
			}
		}
		nodes = append(nodes, sum)
	}
	return nodes
}

// score returns the share of predictions that were exceeded, and their sum.
func score(nodes [][]float64, predict func(use []float64) []float64) (exceeded, sum float64) {
	count := 0.0
	for _, use := range nodes {
		predicted := predict(use)
		for i := slotsPerWeek; i+slotsPerHour < len(use); i++ {
			if count, sum = count+1, sum+predicted[i]; slices.Max(use[i+1:i+1+slotsPerHour]) > predicted[i] {
				exceeded++
			}
		}
	}
	return exceeded / count, sum
}

func ours(risk float64) func([]float64) []float64 {
	return func(use []float64) (predicted []float64) {
		var s series
		for _, u := range use {
			s.add(u, 0)
			predicted = append(predicted, s.predict(risk))
		}
		return predicted
	}
}

// koordinator is a percentile of a decaying histogram, whose buckets grow by 5%, plus 10%.
type koordinator struct {
	resource                        string
	quantile, halfLife, firstBucket float64
}

func (k koordinator) predict(use []float64) (predicted []float64) {
	var weights [400]float64
	total, keep := 0.0, math.Exp2(-1/k.halfLife)
	for _, u := range use {
		for i := range weights {
			weights[i] *= keep
		}
		weights[int(math.Log1p(u*0.05/k.firstBucket)/math.Log(1.05))]++
		total = total*keep + 1
		bucket := 0
		for below := weights[0]; below < k.quantile*total; below += weights[bucket] {
			bucket++
		}
		predicted = append(predicted, 1.1*k.firstBucket*(math.Pow(1.05, float64(bucket+1))-1)/0.05)
	}
	return predicted
}
