; A ferry takes cars between ports. In a storm it may sink.
(define (domain ferry)
  (:requirements :adl :probabilistic-effects :action-costs :derived-predicates)
  (:types car port)
  (:predicates (ferry-at ?p - port)
               (parked ?c - car ?p - port)
               (aboard ?c - car)
               (stormy ?p - port) ; for ferries that leave it
               (afloat))
  (:functions (total-cost) (miles ?from ?to - port) - number)
  (:derived (loaded) (exists (?c - car) (aboard ?c)))

  ; One car at a time.
  (:action board
    :parameters (?c - car ?p - port)
    :precondition (and (afloat) (ferry-at ?p) (parked ?c ?p) (not (loaded)))
    :effect (and (aboard ?c) (not (parked ?c ?p)) (increase (total-cost) 1)))

  (:action sail
    :parameters (?from ?to - port)
    :precondition (and (afloat) (ferry-at ?from))
    :effect (and (increase (total-cost) (miles ?from ?to))
                 (ferry-at ?to)
                 (not (ferry-at ?from))
                 (forall (?c - car) (when (aboard ?c) (and (not (aboard ?c)) (parked ?c ?to))))
                 (when (stormy ?from) (probabilistic 1/4 (not (afloat)))))))

(define (problem two)
  (:domain ferry)
  (:objects a b - car north south - port)
  (:init (afloat) (ferry-at north) (parked a north) (parked b north)
         (= (miles north south) 5) (= (miles south north) 3))
  (:goal (and (afloat) (parked a south) (parked b south)))
  (:metric minimize (total-cost)))
