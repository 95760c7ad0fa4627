"""The weather as a Markov chain: if this week is rainy, what is the weather in n weeks?

Whatever the start, the forecast settles on one law: 34/57 sunny, 15/57 foggy and 8/57 rainy.
"""

import sojourn as sj

weather = sj.MarkovChain(
    [[0.8, 0.15, 0.05], [0.4, 0.5, 0.1], [0.1, 0.3, 0.6]], states=["sunny", "foggy", "rainy"]
)

if __name__ == "__main__":
    print("The forecast from a rainy week, by the number of weeks ahead:")
    print(weather.distribution("rainy", [1, 2, 5, 10, 20]).round(4))
    print("\nIn the long run:")
    print(weather.stationary().round(4).to_string())
    wait = weather.hitting_times("sunny")["rainy"]
    print(f"\nFrom rain, the sun comes after {wait:.2f} weeks on average.")

    # One long path spends these same shares of its time in each state. MCMC rests on this.
    path = weather.simulate(20_000, start="rainy", seed=1)
    print(f"Of 20,000 simulated weeks, {(path == 'sunny').mean():.1%} are sunny.")

    weather.plot().savefig("weather_graph.png")
    weather.plot_convergence("rainy").savefig("weather.png")
