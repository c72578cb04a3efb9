-- A list with very many new cases goes out before they are in `cases`. Until then it has no ids, and no
-- digest by which another run could find it.
ALTER TABLE case_lists ALTER digest DROP NOT NULL, ALTER case_ids DROP NOT NULL;

-- `cases` is an LZ4 frame around the CaseList. Handing PostgreSQL a million cases as they are takes half a second.
ALTER TABLE case_lists ADD is_compressed boolean NOT NULL DEFAULT false, ALTER cases SET STORAGE EXTERNAL;
