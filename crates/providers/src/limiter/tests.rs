//! Tests the limiter against the rate-limiting algorithms that providers use, on a simulated clock.

use std::sync::Arc;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

/// Given the times of the requests that it has accepted, and the time now, a provider says whether it accepts one more.
type Provider = fn(&[f64], f64) -> bool;

const FIXED_WINDOW: Provider =
    |accepted, now| accepted.iter().filter(|at| at.floor() == now.floor()).count() < 10;
const SLIDING_WINDOW: Provider =
    |accepted, now| accepted.iter().filter(|&at| now - at < 1.0).count() < 10;
const TOKEN_BUCKET: Provider = |accepted, now| {
    let (level, then) = accepted.iter().fold((10.0, 0.0), |(level, then): (f64, f64), &at| {
        ((level + (at - then) * 10.0).min(10.0) - 1.0, at)
    });
    level + (now - then) * 10.0 >= 1.0
};

/// Makes 300 calls, 32 at a time, and returns the requests and the seconds that they took.
async fn simulate(limiter: Limiter, provider: Provider, reply_time: Duration) -> (u64, f64) {
    let (started, limiter) = (Instant::now(), Arc::new(limiter));
    let (accepted, slots) =
        (Arc::new(Mutex::new(Vec::new())), Arc::new(tokio::sync::Semaphore::new(32)));
    let mut calls = tokio::task::JoinSet::new();
    for _ in 0..300 {
        let (limiter, accepted, slots) = (limiter.clone(), accepted.clone(), slots.clone());
        calls.spawn(async move {
            for requests in 1..100 {
                let slot = slots.acquire().await;
                let ticket = limiter.admit(0, async |_| {}).await;
                sleep(Duration::from_millis(5)).await;
                let now = started.elapsed().as_secs_f64();
                if provider(&accepted.lock().unwrap(), now) {
                    accepted.lock().unwrap().push(now);
                    sleep(reply_time).await;
                    return requests;
                }
                limiter.refused(ticket, Some(SECOND));
                drop(slot);
                sleep(SECOND).await;
            }
            panic!("a call never got through");
        });
    }
    (calls.join_all().await.iter().sum(), started.elapsed().as_secs_f64())
}

#[tokio::test(start_paused = true)]
async fn an_unstated_limit_is_found_with_little_waste() {
    for provider in [FIXED_WINDOW, SLIDING_WINDOW, TOKEN_BUCKET] {
        for reply_time in [Duration::ZERO, 2 * SECOND] {
            let (requests, seconds) =
                simulate(Limiter::new(None, None), provider, reply_time).await;
            let least = 29.0 + reply_time.as_secs_f64();
            assert!(
                requests <= 390 && seconds <= 1.2 * least,
                "{requests} requests in {seconds} s"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_allows_no_burst_is_not_taken_for_a_slow_one() {
    let spaced: Provider = |accepted, now| accepted.last().is_none_or(|last| now - last >= 0.1);
    let (requests, seconds) = simulate(Limiter::new(None, None), spaced, Duration::ZERO).await;
    assert!(requests <= 390 && seconds <= 50.0, "{requests} requests in {seconds} s");
}

#[tokio::test(start_paused = true)]
async fn a_stated_rate_causes_no_refusal() {
    let limiter = Limiter::new(NonZeroU64::new(590), None);
    let (requests, seconds) = simulate(limiter, SLIDING_WINDOW, Duration::ZERO).await;
    assert!(requests == 300 && seconds < 31.0, "{requests} requests in {seconds} s");
}

#[tokio::test(start_paused = true)]
async fn tokens_are_counted_over_a_minute_as_they_were_really_used() {
    let (limiter, started) = (Limiter::new(None, NonZeroU64::new(1000)), Instant::now());
    let admitted_after =
        async |tokens| (limiter.admit(tokens, async |_| {}).await, started.elapsed().as_secs());
    limiter.settle(admitted_after(900).await.0, 100);
    assert_eq!(admitted_after(900).await.1, 0);
    assert_eq!(admitted_after(100).await.1, 60);
    assert_eq!(admitted_after(5000).await.1, 120);
}

#[tokio::test(start_paused = true)]
async fn the_pace_is_lifted_once_refusals_have_stopped() {
    let limiter = Limiter::new(None, None);
    let admit = async || limiter.admit(0, async |_| {}).await;
    let tickets = [admit().await, admit().await, admit().await, admit().await, admit().await];
    tickets[3..].iter().for_each(|&ticket| limiter.refused(ticket, Some(SECOND)));
    for (rest, least_ms, most_ms) in [(0, 2000, 2100), (61, 0, 0)] {
        sleep(rest * SECOND).await;
        let started = Instant::now();
        let _ = [admit().await, admit().await, admit().await, admit().await];
        assert!(
            (least_ms..=most_ms).contains(&started.elapsed().as_millis()),
            "{:?}",
            started.elapsed()
        );
    }
}
